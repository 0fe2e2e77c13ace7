#include "analysis/waiting/waits.h"

#include "base/intern.h"
#include "base/text/escape.h"
#include "profile/code_kind.h"
#include "profile/lock_words.h"

#include <ctype.h>

enum { LOCK_DEPTH = 8 };

static int64_t active_time(const int64_t states[STATE_LIMIT])
{
    return states[STATE_RUNNING] + states[STATE_RUNNABLE];
}

static void add_thread(const struct run *run, const struct waits *waits, struct thread_group *group,
                       const struct run_thread *thread)
{
    group->name = group->name ? group->name : thread->name;
    group->blamed += thread->blamed;
    group->count += thread->task < 0 ? (size_t)(-1 - thread->task) : 1;
    group->task_word = thread->task ? run->processes.items[thread->process].task_word : NULL;
    for (size_t state = 0; state < STATE_LIMIT; state++) {
        group->states[state] += thread->wall[state];
        group->at_barrier[state] += waits->threads[thread - run->threads.items].at_barrier[state];
        group->total += thread->wall[state];
    }
}

/* Threads that queue for a lock matter, though they hardly run. */
static int64_t weight_of(const struct thread_group *group)
{
    return active_time(group->states) + MIN(group->blamed, group->states[STATE_LOCK]);
}

ORDER(busiest_first, struct thread_group, COMPARE(weight_of(b), weight_of(a)))

static bool is_main_task(const struct run *run, const struct run_thread *thread)
{
    return thread->task == 1 &&
           run->processes.items[thread->process].pid == run->processes.items[0].pid;
}

static const char *program_after_exec(const struct run *run, const struct run_thread *thread)
{
    enum { KERNEL_NAME_LENGTH = 15 };
    const char *name = run->processes.items[thread->process].name;
    /* A wrapper that left no trace has no record. */
    const char *first =
        run->facts.mode == STARTED_BY_RUN ? run->facts.program : run->processes.items[0].name;

    return strncmp(name, first, KERNEL_NAME_LENGTH) == 0 ? NULL : name;
}

/* "worker-*" for "worker-12". */
static const char *add_pattern(struct buffer *out, const char *name)
{
    const size_t start = out->size;

    for (const char *at = name; *at; at++)
        if (!isdigit((unsigned char)*at))
            buffer_add_byte(out, *at);
        else if (!isdigit((unsigned char)at[1]))
            buffer_add_byte(out, '*');
    return buffer_text(out) + start;
}

struct grouping {
    const struct run *run;
    struct waits *waits;
    struct intern_table patterns, keys;
    ARRAY(size_t) pattern_counts;
    ARRAY(size_t) processes; /* of each group, plus one; SIZE_MAX if it spans several */
    /* For each process, where all its nameless threads began; "" if they differ. */
    ARRAY(const char *) sole_starts;
    struct buffer text;
};

static bool is_nameless(const struct run *run, const struct run_thread *thread)
{
    const struct run_process *process = &run->processes.items[thread->process];

    return !thread->task && thread->tid != process->pid && strcmp(thread->name, process->name) == 0;
}

static void note_start(struct grouping *grouping, const struct run_thread *thread)
{
    const char *start = grouping->waits->threads[thread - grouping->run->threads.items].start;
    const char **sole = ARRAY_AT(grouping->sole_starts, thread->process);

    if (*start && is_nameless(grouping->run, thread))
        *sole = !*sole || strcmp(*sole, start) == 0 ? start : "";
}

static size_t *pattern_count(struct grouping *grouping, const struct run_thread *thread)
{
    grouping->text.size = 0;

    const uint32_t index =
        intern_text(&grouping->patterns, add_pattern(&grouping->text, thread->name));

    return ARRAY_AT(grouping->pattern_counts, index);
}

/* Leaves the key in `text`, and returns the title for a group of several. */
static const char *find_kinship(struct grouping *grouping, const struct run_thread *thread)
{
    const struct run_process *process = &grouping->run->processes.items[thread->process];
    const struct thread_facts *facts =
        &grouping->waits->threads[thread - grouping->run->threads.items];
    const bool is_unique = *pattern_count(grouping, thread) == 1;
    const bool has_no_name = is_nameless(grouping->run, thread);
    const char *sole =
        has_no_name && thread->tid ? grouping->sole_starts.items[thread->process] : NULL;
    /* A brief thread on a crowded CPU can miss every tick, and so have no stack. */
    const char *start = *facts->start || !sole ? facts->start : sole;
    struct buffer *key = &grouping->text;

    key->size = 0;
    if (thread->task || thread->tid == process->pid) {
        buffer_printf(key, "%c%s", thread->task ? 't' : 'p', thread->name);
        return thread->name;
    }
    if (facts->is_openmp_worker) {
        buffer_printf(key, "o%zu", thread->process);
        return "OpenMP";
    }
    /* Threads that someone named apart may share no more than a library's first function. */
    if (*start && (has_no_name || is_unique)) {
        buffer_printf(key, "s%s\n%s", start, has_no_name ? "" : facts->place);
        return is_unnamed(start) ? thread->name : start;
    }
    buffer_add_byte(key, 'n');
    return add_pattern(key, thread->name);
}

static void add_to_balance(struct balance *balance, const struct run_thread *thread, int64_t ran)
{
    balance->least = balance->count++ ? MIN(balance->least, ran) : ran;
    balance->busiest = ran >= balance->most ? thread : balance->busiest;
    balance->most = MAX(balance->most, ran);
    balance->sum += ran;
}

static size_t join_group(struct grouping *grouping, const struct run_thread *thread)
{
    struct waits *waits = grouping->waits;
    const struct run_process *process = &grouping->run->processes.items[thread->process];
    const struct thread_facts *facts = &waits->threads[thread - grouping->run->threads.items];
    const char *title = find_kinship(grouping, thread);
    const uint32_t index = intern_text(&grouping->keys, buffer_text(&grouping->text));
    struct thread_group *group = ARRAY_AT(waits->others, index);
    size_t *home = ARRAY_AT(grouping->processes, index);

    if (group->name ? group->title == group->name && strcmp(group->name, thread->name) != 0
                    : facts->is_openmp_worker || strcmp(thread->name, process->name) == 0)
        group->title = arena_copy(&waits->titles, title, strlen(title));
    add_thread(grouping->run, waits, group, thread);
    group->title = group->title ? group->title : group->name;
    group->is_openmp = facts->is_openmp_worker;
    *home = !*home || *home == thread->process + 1 ? thread->process + 1 : SIZE_MAX;
    if (!thread->task)
        add_to_balance(&group->balance, thread,
                       thread->wall[STATE_RUNNING] - facts->at_barrier[STATE_RUNNING]);
    return index;
}

static void complete_group(struct grouping *grouping, size_t index)
{
    const struct run *run = grouping->run;
    struct thread_group *group = &grouping->waits->others.items[index];
    const size_t home = *ARRAY_AT(grouping->processes, index);

    group->count = MAX(group->count, 1); /* Tasks may end before they can be counted. */
    if (home == SIZE_MAX)
        group->balance = (struct balance){0};
    for (size_t i = 0; group->is_openmp && i < run->threads.count; i++) {
        const struct thread_facts *facts = &grouping->waits->threads[i];

        if (run->threads.items[i].process + 1 == home && !facts->is_openmp_worker &&
            facts->in_parallel)
            add_to_balance(&group->balance, &run->threads.items[i], facts->in_parallel);
    }
}

enum { IN_NO_GROUP, IN_MAIN_GROUP, IN_OTHER_GROUPS };

/* `places` gets one of the above for each thread, plus its group's index. */
static void group_threads(const struct run *run, struct waits *waits, size_t *places)
{
    struct grouping grouping = {run, waits};
    bool has_main_task = false;
    int64_t longest_main = 0;

    ARRAY_EACH (thread, run->threads) {
        has_main_task |= is_main_task(run, thread);
        ++*pattern_count(&grouping, thread);
        note_start(&grouping, thread);
    }
    ARRAY_EACH (thread, run->threads) {
        struct thread_group alone = {0};
        size_t *place = &places[thread - run->threads.items];

        add_thread(run, waits, &alone, thread);
        waits->running += alone.states[STATE_RUNNING];
        waits->runnable += alone.states[STATE_RUNNABLE];
        waits->gil += alone.states[STATE_GIL];
        if (!alone.total)
            continue;
        if (has_main_task ? is_main_task(run, thread)
                          : thread->tid == run->processes.items[0].pid) {
            add_thread(run, waits, &waits->main, thread);
            *place = IN_MAIN_GROUP;
            if (alone.total > longest_main) {
                longest_main = alone.total;
                waits->main_program = program_after_exec(run, thread);
            }
        } else if (thread->is_idle) {
            add_thread(run, waits, thread->task ? &waits->idle_tasks : &waits->idle, thread);
        } else {
            *place = IN_OTHER_GROUPS + join_group(&grouping, thread);
        }
    }
    waits->main.count = MIN(waits->main.count, 1); /* It has a record for each exec. */
    for (size_t i = 0; i < waits->others.count; i++)
        complete_group(&grouping, i);
    intern_free(&grouping.patterns);
    intern_free(&grouping.keys);
    ARRAY_FREE(grouping.pattern_counts);
    ARRAY_FREE(grouping.processes);
    ARRAY_FREE(grouping.sole_starts);
    buffer_free(&grouping.text);
}

struct top_wait wait_describe(const struct profile *profile, const struct sample *sample,
                              const frame_list *frames)
{
    struct top_wait wait = {label_text(profile, sample, "state"),
                            label_text(profile, sample, "descriptor"), .file = ""};
    size_t caller = 1;

    /* In a static program, only its name gives libc's wrapper away. */
    while (caller < frames->count &&
           !is_vigil_function(profile_text(profile, frames->items[caller].name)) &&
           (frame_code_kind(profile, &frames->items[caller]) != CODE_OWN ||
            text_ends_with(profile_text(profile, frames->items[0].name),
                           profile_text(profile, frames->items[caller].name))))
        caller++;
    caller = caller < frames->count ? frames_answerer(profile, frames, caller)
                                    : frames_most_telling(profile, frames);
    for (size_t i = 0; i < WAIT_CHAIN && caller - 1 + i < frames->count; i++)
        wait.chain[i] = profile_text(profile, frames->items[caller - 1 + i].name);
    /* A server may wait for its own locks in the same call as for its clients. */
    for (size_t i = caller + WAIT_CHAIN - 1; i < MIN(frames->count, caller + LOCK_DEPTH); i++)
        if (is_named_for_locking(profile_text(profile, frames->items[i].name)))
            wait.under = profile_text(profile, frames->items[i].name);
    /* The system call says more than an address in a stripped libc. */
    if (wait.chain[0] && is_unnamed(wait.chain[0]))
        wait.chain[0] = profile_text(profile, frames->items[0].name);
    if (caller < frames->count) {
        wait.file = profile_text(profile, frames->items[caller].file);
        wait.line = frames->items[caller].line;
    }
    return wait;
}

ORDER(longest_first, struct top_wait, COMPARE(b->time, a->time))

static void find_waits(const struct run *run, struct waits *waits, const size_t *places)
{
    const struct profile *profile = run->profiles[RUN_WALL];
    struct intern_table kinds = {0};
    struct map indexes = {0};
    frame_list frames = {0};

    for (size_t i = 0; i < run->wall_origins.count; i++) {
        const struct wall_origin origin = run->wall_origins.items[i];
        const struct sample *sample = &profile->samples.items[i];
        const size_t place = places[origin.thread];

        if (place == IN_NO_GROUP || origin.state <= STATE_RUNNABLE)
            continue;
        sample_program_frames(profile, sample, &frames);
        if (waits->threads[origin.thread].at_barrier[origin.state] &&
            is_at_barrier(profile, &frames))
            continue;

        struct thread_group *group =
            place == IN_MAIN_GROUP ? &waits->main : &waits->others.items[place - IN_OTHER_GROUPS];
        const struct top_wait wait = wait_describe(profile, sample, &frames);
        const uint64_t key =
            pair_key((uint32_t)place,
                     intern(&kinds, &wait, offsetof(struct top_wait, line) + sizeof wait.line));

        if (!map_get(&indexes, key)) {
            ARRAY_PUSH(group->waits, wait);
            map_put(&indexes, key, group->waits.count);
        }
        group->waits.items[map_get(&indexes, key) - 1].time += sample->values[TIME_COLUMN];
    }
    ARRAY_SORT(waits->main.waits, longest_first);
    ARRAY_EACH (group, waits->others)
        ARRAY_SORT(group->waits, longest_first);
    ARRAY_FREE(frames);
    map_free(&indexes);
    intern_free(&kinds);
}

static void judge_cpus(const struct run *run, struct waits *waits)
{
    const double elapsed = (double)(run->duration - run->start);

    if (waits->runnable > waits->running && (double)waits->runnable > elapsed / 2)
        waits->cpus = (double)waits->running > 0.8 * elapsed * (double)run->facts.cpu_count
                          ? CPUS_TOO_FEW
                          : CPUS_TAKEN_BY_OTHERS;
}

void waits_find(const struct run *run, struct waits *waits)
{
    *waits = (struct waits){.threads = thread_facts_find(run)};
    if (!run->processes.count)
        return;

    size_t *places = xcalloc(run->threads.count, sizeof *places);

    group_threads(run, waits, places);
    find_waits(run, waits, places);
    ARRAY_SORT(waits->others, busiest_first);
    judge_cpus(run, waits);
    free(places);
}

void waits_free(struct waits *waits)
{
    ARRAY_FREE(waits->main.waits);
    ARRAY_EACH (group, waits->others)
        ARRAY_FREE(group->waits);
    ARRAY_FREE(waits->others);
    arena_free(&waits->titles);
    free(waits->threads);
}
