#include "analysis/waiting/blame.h"

#include "analysis/waiting/thread_facts.h"
#include "base/intern.h"
#include "base/text/escape.h"
#include "profile/code_kind.h"
#include "profile/lock_words.h"

/* Equal texts of one profile are the same pointer. */
struct key {
    uintptr_t row, aspect;
    const char *texts[3];
};

enum { ROW, PLACE, WAITER, COMMAND, LOCK, ASPECTS };
enum { LIBC_DEPTH = 6 };

struct tallies {
    struct intern_table keys;
    ARRAY(int64_t) sums;
    ARRAY(int64_t) largest; /* for each aspect of each row */
};

/* Returns whether these texts now lead that aspect of the row. */
static bool tally(struct tallies *tallies, struct key key, int64_t time)
{
    const uint32_t index = intern(&tallies->keys, &key, sizeof key);
    const int64_t sum = *ARRAY_AT(tallies->sums, index) += time;
    int64_t *largest = ARRAY_AT(tallies->largest, key.row * ASPECTS + key.aspect);

    *largest = MAX(*largest, sum);
    return *largest == sum;
}

static enum wait_cause cause_named(const char *name)
{
    enum wait_cause cause = CAUSE_LIMIT - 1;

    while (cause > CAUSE_FUTEX && strcmp(wait_cause_name(cause), name) != 0)
        cause--;
    return cause;
}

static uint32_t mapping_of(const struct profile *profile, const struct frame *frame)
{
    return profile->locations.items[frame->location].mapping;
}

/* A release is sampled inside whatever wraps it. */
static size_t find_holder(const struct profile *profile, const frame_list *frames,
                          const bool *is_own)
{
    size_t owner = frames_owner(frames, is_own);

    /* In a static program, only their lack of lines gives libc's functions away. */
    for (size_t i = owner; !frames->items[owner].file && i < MIN(frames->count, owner + LIBC_DEPTH);
         i++)
        if (frames->items[i].file && is_own[frames->items[i].name] &&
            mapping_of(profile, &frames->items[i]) == mapping_of(profile, &frames->items[owner]))
            owner = i;
    if (is_named_for_unlocking(profile_text(profile, frames->items[owner].name)))
        for (size_t i = owner; i < frames->count; i++)
            if (is_own[frames->items[i].name] &&
                !is_named_for_locking(profile_text(profile, frames->items[i].name)))
                return i;
    return owner;
}

static struct blame_row describe(const struct profile *profile, const struct sample *sample,
                                 const frame_list *frames, const bool *is_own)
{
    const char *title = label_text(profile, sample, "title"),
               *command = label_text(profile, sample, "command"), *none = profile_text(profile, 0);
    const size_t owner = find_holder(profile, frames, is_own);
    const struct frame *frame = &frames->items[owner];
    struct blame_row row = {cause_named(label_text(profile, sample, "cause")),
                            label_text(profile, sample, "lock"),
                            0,
                            label_text(profile, sample, "waiter"),
                            label_text(profile, sample, "waiter_thread"),
                            profile_text(profile, frame->name),
                            none,
                            owner ? profile_text(profile, frame[-1].name) : none,
                            profile_text(profile, frame->file),
                            frame->line,
                            *title     ? title
                            : *command ? command
                                       : label_text(profile, sample, "process")};

    row.process = label_text(profile, sample, "process");
    for (size_t i = owner + 1; i < frames->count && !*row.caller; i++)
        if (is_own[frames->items[i].name] && frames->items[i].name != frame->name)
            row.caller = profile_text(profile, frames->items[i].name);
    if (is_unnamed(row.inside))
        row.inside = is_unnamed(profile_text(profile, frames->items[0].name))
                         ? none
                         : profile_text(profile, frames->items[0].name);
    return row;
}

static struct key key_of(const struct profile *profile, const struct sample *sample,
                         const struct blame_row *row)
{
    if (row->cause >= CAUSE_JOIN)
        return (struct key){
            row->cause,
            ROW,
            {label_text(profile, sample, "process"),
             row->cause == CAUSE_PIPE || row->cause == CAUSE_SOCKET ? row->command : NULL,
             strcmp(row->function, FRAME_UNKNOWN) == 0 ? row->function : NULL}};
    if (is_unnamed(row->function))
        return (struct key){
            row->cause, ROW, {text_starts_with(row->lock, "0x") ? NULL : row->lock, row->command}};
    return (struct key){
        row->cause,
        ROW,
        {text_starts_with(row->lock, "0x") ? NULL : row->lock, row->function, row->caller}};
}

ORDER(longest_first, struct blame_row, COMPARE(b->time, a->time))

static void add_to_row(struct tallies *tallies, uint32_t index, struct blame_row *row,
                       const struct blame_row *part, int64_t time)
{
    row->cause = part->cause;
    row->time += time;
    if (tally(tallies, (struct key){index, PLACE, {part->function, part->inside}}, time)) {
        row->place_time = tallies->largest.items[(size_t)index * ASPECTS + PLACE];
        row->function = part->function;
        row->caller = part->caller;
        row->inside = part->inside;
        row->file = part->file;
        row->line = part->line;
    }
    row->has_other_waiters |= row->waiter && row->waiter != part->waiter;
    if (tally(tallies, (struct key){index, WAITER, {part->waiter}}, time)) {
        row->waiter = part->waiter;
        row->waiter_thread = part->waiter_thread;
    }
    row->has_other_commands |= row->command && row->command != part->command;
    if (tally(tallies, (struct key){index, COMMAND, {part->command}}, time)) {
        row->command = part->command;
        row->process = part->process;
    }

    const size_t known = tallies->sums.count;

    if (tally(tallies, (struct key){index, LOCK, {part->lock}}, time))
        row->lock = part->lock;
    row->lock_count += *part->lock && tallies->sums.count > known;
}

void blame_find(const struct profile *profile, blame_rows *rows)
{
    bool *is_own = own_function_names(profile);
    struct intern_table keys = {0};
    struct tallies tallies = {0};
    frame_list frames = {0};

    *rows = (blame_rows){0};
    ARRAY_EACH (sample, profile->samples) {
        sample_program_frames(profile, sample, &frames);
        if (!frames.count)
            continue;

        const struct blame_row part = describe(profile, sample, &frames, is_own);
        const struct key key = key_of(profile, sample, &part);
        const uint32_t index = intern(&keys, &key, sizeof key);

        add_to_row(&tallies, index, ARRAY_AT(*rows, index), &part, sample->values[TIME_COLUMN]);
    }
    /* The time is that of every run of the program, whatever its arguments. */
    ARRAY_EACH (row, *rows)
        if (row->cause == CAUSE_CHILD && row->has_other_commands)
            row->command = row->process;
    ARRAY_SORT(*rows, longest_first);
    ARRAY_FREE(frames);
    ARRAY_FREE(tallies.sums);
    ARRAY_FREE(tallies.largest);
    intern_free(&tallies.keys);
    intern_free(&keys);
    free(is_own);
}
