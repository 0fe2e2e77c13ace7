#include "analysis/collector.h"

#include "runtime/runtime.h"

static bool is_collecting(const struct profile *cpu, const struct sample *sample,
                          const bool *collects)
{
    for (size_t i = 0; i < sample->depth; i++) {
        const struct location *location = &cpu->locations.items[sample->stack[i]];

        for (size_t j = 0; j < location->line_count; j++)
            if (collects[location->lines[j].function])
                return true;
    }
    return false;
}

int64_t collector_cpu(const struct run *run, int64_t *by_bucket)
{
    const struct profile *cpu = run->profiles[RUN_CPU];
    int64_t total = 0;

    if (!cpu || !run->collections.count)
        return 0;

    bool *collects = xcalloc(cpu->functions.count, sizeof *collects);
    bool *is_counted = xcalloc(cpu->samples.count, sizeof *is_counted);

    for (size_t i = 0; i < cpu->functions.count; i++)
        collects[i] = is_collector_function(profile_text(cpu, cpu->functions.items[i].name));
    for (size_t i = 0; i < cpu->samples.count; i++)
        if ((is_counted[i] = is_collecting(cpu, &cpu->samples.items[i], collects)))
            total += cpu->samples.items[i].values[TIME_COLUMN];
    ARRAY_EACH (entry, run->timeline.entries[RUN_CPU])
        if (by_bucket && is_counted[entry->sample])
            by_bucket[entry->bucket] += entry->value;
    free(collects);
    free(is_counted);
    return total;
}
