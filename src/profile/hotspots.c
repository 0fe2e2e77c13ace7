/* One pass over the samples tallies both functions and lines. Locations are turned into row
 * numbers beforehand, so the pass does no hashing. */
#include "profile/hotspots.h"

#include "base/intern.h"
#include "base/map.h"
#include "profile/code_kind.h"
#include "profile/hot_functions.h"

struct tally {
    struct hotspot row;
    const struct sample *counted; /* the last sample that was added to the total */
    uint32_t function;            /* of a line */
    int64_t most_inside, most_called;
    bool is_vigil;
};

struct tallies {
    const struct profile *profile;
    enum hotspot_rows kind;
    bool *is_own; /* NULL unless `own` is wanted */
    ARRAY(struct tally) lines, functions;
    ARRAY(uint32_t) rows; /* the lines of location i are rows[first[i]] to rows[first[i + 1]] */
    size_t *first;
    struct map inside, called; /* a row and a name, to their sum */
    frame_list frames;
};

static void number_rows(struct tallies *tallies)
{
    const struct profile *profile = tallies->profile;
    struct intern_table lines = {0}, functions = {0};

    tallies->first = xcalloc(profile->locations.count + 1, sizeof *tallies->first);
    for (size_t i = 0; i < profile->locations.count; i++) {
        const struct location *location = &profile->locations.items[i];

        for (uint32_t j = 0; j < location->line_count; j++) {
            const struct function *function =
                &profile->functions.items[location->lines[j].function];
            const bool is_copy = tallies->kind == HOTSPOT_COPIES && j + 1 < location->line_count;
            const string_id host = is_copy ? location_function(profile, (uint32_t)i) : 0;
            const uint32_t key[] = {function->name, host == function->name ? 0 : host,
                                    function->file, location->lines[j].line};
            const uint32_t row = intern(&lines, key, sizeof key);
            const struct tally line = {{key[0], key[2], key[3], .host = key[1],
                                        .is_own = tallies->is_own && tallies->is_own[key[0]]},
                                       .function = intern(&functions, key, 2 * sizeof *key),
                                       .is_vigil =
                                           is_vigil_function(profile_text(profile, key[0]))};

            *ARRAY_AT(tallies->lines, row) = *ARRAY_AT(tallies->functions, line.function) = line;
            ARRAY_PUSH(tallies->rows, row);
        }
        tallies->first[i + 1] = tallies->rows.count;
    }
    intern_free(&lines);
    intern_free(&functions);
}

static void add_once(struct tally *tally, const struct sample *sample, int64_t value, bool leaf)
{
    if (leaf)
        tally->row.self += value;
    if (tally->counted != sample)
        tally->row.total += value;
    tally->counted = sample;
}

/* Returns whether the sum of `key` is now the largest, `*most`. */
static bool vote(struct map *sums, uint64_t key, int64_t value, int64_t *most)
{
    const int64_t sum = (int64_t)map_get(sums, key) + value;

    map_put(sums, key, (uint64_t)sum);
    *most = MAX(*most, sum);
    return *most == sum;
}

/* What the owner calls. From Python, the next Python function, or else the next with a name,
 * says more than the glue between. */
static string_id callee_of(const struct profile *profile, const struct frame *frames, size_t owner)
{
    string_id named = 0;

    for (size_t i = owner; is_python_frame(profile, &frames[owner]) && i-- > 0;) {
        if (is_python_frame(profile, &frames[i]))
            return frames[i].name;
        if (!named && !is_unnamed(profile_text(profile, frames[i].name)))
            named = frames[i].name;
    }
    return named ? named : frames[owner - 1].name;
}

static void add_own(struct tallies *tallies, uint32_t line, const struct sample *sample,
                    int64_t value)
{
    const uint32_t function = tallies->lines.items[line].function;
    const uint32_t index = tallies->kind == HOTSPOT_LINES ? line : function;
    struct tally *tally = tallies->kind == HOTSPOT_LINES ? &tallies->lines.items[line]
                                                         : &tallies->functions.items[function];

    tallies->lines.items[line].row.own += value;
    tallies->functions.items[function].row.own += value;
    sample_program_frames(tallies->profile, sample, &tallies->frames);

    const struct frame *frames = tallies->frames.items;
    const size_t owner = frames_owner(&tallies->frames, tallies->is_own);
    size_t named = owner;
    const string_id callee = owner ? callee_of(tallies->profile, frames, owner) : 0;

    if (owner && vote(&tallies->inside, pair_key(index, callee), value, &tally->most_inside))
        tally->row.inside = callee;
    while (named < tallies->frames.count &&
           (is_unnamed(profile_text(tallies->profile, frames[named].name)) ||
            (named > owner && !tallies->is_own[frames[named].name])))
        named++;
    if (named > owner && named < tallies->frames.count &&
        vote(&tallies->called, pair_key(index, frames[named].name), value, &tally->most_called))
        tally->row.named_caller = frames[named].name;
}

static void count(struct tallies *tallies, const struct sample *sample, int64_t value)
{
    const struct tally *owner = NULL;

    for (uint32_t i = 0; i < sample->depth; i++)
        for (size_t j = tallies->first[sample->stack[i]]; j < tallies->first[sample->stack[i] + 1];
             j++) {
            struct tally *line = &tallies->lines.items[tallies->rows.items[j]];

            add_once(line, sample, value, !owner);
            add_once(&tallies->functions.items[line->function], sample, value, !owner);
            if (!owner || owner->is_vigil || (line->row.is_own && !owner->row.is_own))
                owner = line;
        }
    if (owner && tallies->is_own)
        add_own(tallies, (uint32_t)(owner - tallies->lines.items), sample, value);
}

static int by_place(const struct hotspot *a, const struct hotspot *b, const struct profile *profile)
{
    int order = strcmp(profile_text(profile, a->name), profile_text(profile, b->name));

    if (!order)
        order = strcmp(profile_text(profile, a->file), profile_text(profile, b->file));
    return order ? order : COMPARE(a->line, b->line);
}

static int by_self(const void *left, const void *right, void *profile)
{
    const struct hotspot *a = left, *b = right;

    if (llabs(a->self) != llabs(b->self))
        return COMPARE(llabs(b->self), llabs(a->self));
    if (llabs(a->total) != llabs(b->total))
        return COMPARE(llabs(b->total), llabs(a->total));
    return by_place(a, b, profile);
}

static int by_own(const void *left, const void *right, void *profile)
{
    const struct hotspot *a = left, *b = right;
    const int order = COMPARE(llabs(b->own), llabs(a->own));

    return order ? order : by_self(left, right, profile);
}

static int by_total(const void *left, const void *right, void *profile)
{
    const struct hotspot *a = left, *b = right;
    const int order = COMPARE(llabs(b->total), llabs(a->total));

    return order ? order : by_self(left, right, profile);
}

static void sort(const struct profile *profile, struct hotspots *hotspots,
                 int (*compare)(const void *, const void *, void *))
{
    if (hotspots->rows.count)
        qsort_r(hotspots->rows.items, hotspots->rows.count, sizeof(struct hotspot), compare,
                (void *)profile);
}

/* Gives each function the place of its hottest line. */
static void place_functions(struct tallies *tallies)
{
    const struct hotspot **hottest = xcalloc(tallies->functions.count, sizeof *hottest);

    ARRAY_EACH (line, tallies->lines) {
        struct hotspot *function = &tallies->functions.items[line->function].row;
        const struct hotspot **best = &hottest[line->function];

        if (*best && by_own(&line->row, *best, (void *)tallies->profile) >= 0)
            continue;
        *best = &line->row;
        function->file = line->row.file;
        function->line = line->row.line;
    }
    free(hottest);
}

static void find(struct tallies tallies, size_t column, struct hotspots *hotspots)
{
    const struct profile *profile = tallies.profile;

    *hotspots = (struct hotspots){.total = profile_total(profile, column)};
    number_rows(&tallies);
    ARRAY_EACH (sample, profile->samples)
        if (sample->values[column] && tallies.rows.count)
            count(&tallies, sample, sample->values[column]);
    place_functions(&tallies);
    ARRAY_EACH (tally, *(tallies.kind == HOTSPOT_LINES ? &tallies.lines : &tallies.functions)) {
        if (tally->most_inside <= tally->row.own / 2)
            tally->row.inside = 0;
        if (tally->row.self || tally->row.total)
            ARRAY_PUSH(hotspots->rows, tally->row);
    }
    sort(profile, hotspots, by_own);
    free(tallies.is_own);
    free(tallies.first);
    map_free(&tallies.inside);
    map_free(&tallies.called);
    ARRAY_FREE(tallies.frames);
    ARRAY_FREE(tallies.rows);
    ARRAY_FREE(tallies.functions);
    ARRAY_FREE(tallies.lines);
}

void hotspots_find_own(const struct profile *profile, size_t column, enum hotspot_rows rows,
                       struct hotspots *hotspots)
{
    find((struct tallies){profile, rows, own_function_names(profile)}, column, hotspots);
}

void hotspots_find(const struct profile *profile, size_t column, struct hotspots *hotspots)
{
    find((struct tallies){profile, HOTSPOT_FUNCTIONS}, column, hotspots);
}

void hotspots_find_lines(const struct profile *profile, size_t column, struct hotspots *hotspots)
{
    find((struct tallies){profile, HOTSPOT_LINES}, column, hotspots);
}

void hotspots_sort_by_self(const struct profile *profile, struct hotspots *hotspots)
{
    sort(profile, hotspots, by_self);
}

void hotspots_sort_by_total(const struct profile *profile, struct hotspots *hotspots)
{
    sort(profile, hotspots, by_total);
}

void hotspots_free(struct hotspots *hotspots)
{
    ARRAY_FREE(hotspots->rows);
}
