#include "profile/hot_functions.h"

#include "base/map.h"

struct tally {
    struct hot_function row;
    int64_t line_self, inlined_self;
    size_t last_sample; /* plus one, so that recursion counts once */
};

string_id location_function(const struct profile *profile, uint32_t location)
{
    const struct location *place = &profile->locations.items[location];

    return profile->functions.items[place->lines[place->line_count - 1].function].name;
}

static int64_t add_to(struct map *sums, uint64_t key, int64_t value)
{
    const int64_t sum = (int64_t)map_get(sums, key) + value;

    map_put(sums, key, (uint64_t)sum);
    return sum;
}

ORDER(hottest_first, struct hot_function, COMPARE(b->self, a->self) ?: COMPARE(a->name, b->name))

void hot_functions_find(const struct profile *profile, size_t column, struct hot_functions *found)
{
    struct tally *tallies = xcalloc(profile_string_count(profile), sizeof *tallies); /* by name */
    struct map by_line = {0}, by_inlined = {0};

    *found = (struct hot_functions){.total = profile_total(profile, column)};
    for (size_t i = 0; i < profile->samples.count; i++) {
        const struct sample *sample = &profile->samples.items[i];
        const struct location *leaf = &profile->locations.items[sample->stack[0]];
        const struct line *own = &leaf->lines[leaf->line_count - 1];
        const string_id name = location_function(profile, sample->stack[0]);
        const string_id inlined =
            leaf->line_count > 1 ? profile->functions.items[leaf->lines[0].function].name : 0;
        const int64_t value = sample->values[column];
        const int64_t line_self = add_to(&by_line, pair_key(own->function, own->line), value);
        const int64_t inlined_self = add_to(&by_inlined, pair_key(name, inlined), value);
        struct tally *tally = &tallies[name];

        tally->row.name = name;
        tally->row.self += value;
        if (line_self > tally->line_self) {
            tally->line_self = line_self;
            tally->row.file = profile->functions.items[own->function].file;
            tally->row.line = own->line;
        }
        if (inlined_self > tally->inlined_self) {
            tally->inlined_self = inlined_self;
            tally->row.inlined = inlined;
        }
        for (size_t depth = 0; depth < sample->depth; depth++) {
            tally = &tallies[location_function(profile, sample->stack[depth])];
            tally->row.total += tally->last_sample == i + 1 ? 0 : value;
            tally->last_sample = i + 1;
        }
    }
    for (struct tally *tally = tallies; tally < tallies + profile_string_count(profile); tally++) {
        tally->row.inlined = tally->inlined_self > tally->row.self / 2 ? tally->row.inlined : 0;
        if (tally->row.self > 0)
            ARRAY_PUSH(found->rows, tally->row);
    }
    ARRAY_SORT(found->rows, hottest_first);
    map_free(&by_line);
    map_free(&by_inlined);
    free(tallies);
}
