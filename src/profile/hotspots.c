/* One pass over the samples tallies both functions and lines. Locations are turned into row
 * numbers beforehand, so the pass does no hashing. */
#include "profile/hotspots.h"

#include "base/intern.h"

struct tally {
    struct hotspot row;
    const struct sample *counted; /* the last sample that was added to the total */
};

struct tallies {
    ARRAY(struct tally) lines;
    struct tally *functions; /* by name */
};

static void add_once(struct tally *tally, const struct sample *sample, int64_t value, bool leaf)
{
    if (leaf)
        tally->row.self += value;
    if (tally->counted != sample)
        tally->row.total += value;
    tally->counted = sample;
}

static void count(const struct profile *profile, size_t column, struct tallies *tallies)
{
    struct intern_table seen = {0};
    ARRAY(uint32_t) rows = {0}; /* the rows of location i are rows[first[i]] to rows[first[i+1]] */
    size_t *first = xcalloc(profile->locations.count + 1, sizeof *first);

    *tallies = (struct tallies){0};
    tallies->functions = xcalloc(profile_string_count(profile), sizeof(struct tally));
    for (size_t i = 0; i < profile->locations.count; i++) {
        const struct location *location = &profile->locations.items[i];

        for (uint32_t j = 0; j < location->line_count; j++) {
            const struct line *line = &location->lines[j];
            const struct function *function = &profile->functions.items[line->function];
            const uint32_t key[] = {function->name, function->file, line->line};
            const uint32_t row = intern(&seen, key, sizeof key);

            ARRAY_AT(tallies->lines, row)->row = (struct hotspot){key[0], key[1], key[2]};
            ARRAY_PUSH(rows, row);
        }
        first[i + 1] = rows.count;
    }
    ARRAY_EACH (sample, profile->samples) {
        const int64_t value = sample->values[column];
        bool leaf = true;

        for (uint32_t i = 0; value && rows.count && i < sample->depth; i++)
            for (size_t j = first[sample->stack[i]]; j < first[sample->stack[i] + 1]; j++) {
                struct tally *line = &tallies->lines.items[rows.items[j]];

                add_once(line, sample, value, leaf);
                add_once(&tallies->functions[line->row.name], sample, value, leaf);
                leaf = false;
            }
    }
    intern_free(&seen);
    ARRAY_FREE(rows);
    free(first);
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

static void find(const struct profile *profile, size_t column, bool lines,
                 struct hotspots *hotspots)
{
    struct tallies tallies;
    const struct hotspot **hottest = xcalloc(profile_string_count(profile), sizeof *hottest);

    *hotspots = (struct hotspots){.total = profile_total(profile, column)};
    count(profile, column, &tallies);
    ARRAY_EACH (line, tallies.lines) {
        const struct hotspot *row = &line->row, **best = &hottest[row->name];

        if (!row->self && !row->total)
            continue;
        if (lines)
            ARRAY_PUSH(hotspots->rows, *row);
        else if (!*best || by_self(row, *best, (void *)profile) < 0)
            *best = row;
    }
    for (size_t name = 0; name < profile_string_count(profile); name++)
        if (hottest[name]) {
            struct hotspot row = *hottest[name];

            row.self = tallies.functions[name].row.self;
            row.total = tallies.functions[name].row.total;
            ARRAY_PUSH(hotspots->rows, row);
        }
    sort(profile, hotspots, by_self);
    free(hottest);
    free(tallies.functions);
    ARRAY_FREE(tallies.lines);
}

void hotspots_find(const struct profile *profile, size_t column, struct hotspots *hotspots)
{
    find(profile, column, false, hotspots);
}

void hotspots_find_lines(const struct profile *profile, size_t column, struct hotspots *hotspots)
{
    find(profile, column, true, hotspots);
}

void hotspots_sort_by_total(const struct profile *profile, struct hotspots *hotspots)
{
    sort(profile, hotspots, by_total);
}

void hotspots_free(struct hotspots *hotspots)
{
    ARRAY_FREE(hotspots->rows);
}
