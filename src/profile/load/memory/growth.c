/* Growth is judged over equal slices of the process's life. It is steady if it comes in nearly all
 * of them, in none by much of the whole, and is still there at the end. */
#include "profile/load/memory/growth.h"

#include "base/clock.h"
#include "profile/load/loader.h"

#define SHORTEST_LIFE_JUDGED (500 * MILLISECOND)

enum { SLICES = 10, FEWEST_GROWING_SLICES = 8, SMALLEST_GROWTH = 16 << 10 };

/* One large block can hide steady growth beside it, and many stacks can each be too thinly sampled.
 * So it is looked for at each of these grains. */
enum grain { OF_FINDING, OF_STACK, OF_SIZE, GRAINS };

struct growth {
    size_t finding;
    enum grain grain;
    int64_t by_slice[SLICES];
};

void growths_note(struct growths *growths, const struct run *run, size_t process, size_t finding,
                  const struct site_record *where, int64_t change, int64_t time)
{
    const int64_t began = run->processes.items[process].began;
    const int64_t life = run->processes.items[process].ended - began;
    const uint64_t parts[GRAINS] = {finding, (uint64_t)where->stack, (uint64_t)where->size_class};
    uint64_t key = process;

    for (enum grain grain = 0; change && life >= SHORTEST_LIFE_JUDGED && grain < GRAINS; grain++) {
        key = hash_mix(key) + parts[grain];
        if (!map_get(&growths->indexes, key)) {
            ARRAY_PUSH(growths->list, (struct growth){finding, grain});
            map_put(&growths->indexes, key, growths->list.count);
        }

        int64_t *slice =
            &growths->list.items[map_get(&growths->indexes, key) - 1]
                 .by_slice[MIN(MAX(time - began, 0) / (life / SLICES + 1), SLICES - 1)];

        *slice = MAX(MIN(*slice + change, LOADER_LIMIT / SLICES), -LOADER_LIMIT / SLICES);
    }
}

/* 0 unless it is steady. */
static int64_t steady_total(const struct growth *growth)
{
    int64_t total = 0, gained = 0, largest = 0, growing = 0;

    for (size_t i = 0; i < SLICES; i++) {
        total += growth->by_slice[i];
        gained += MAX(growth->by_slice[i], 0);
        largest = MAX(largest, growth->by_slice[i]);
    }
    for (size_t i = 0; i < SLICES; i++)
        growing += growth->by_slice[i] > total / (SLICES * 10);
    return total >= SMALLEST_GROWTH && growing >= FEWEST_GROWING_SLICES && largest <= total / 2 &&
                   total >= gained / 10 * 9
               ? total
               : 0;
}

void growths_end(struct growths *growths, struct run *run)
{
    int64_t(*sums)[GRAINS] = xcalloc(run->heap.findings.count, sizeof *sums);

    ARRAY_EACH (growth, growths->list) {
        struct heap_finding *finding = &run->heap.findings.items[growth->finding];
        int64_t *sum = &sums[growth->finding][growth->grain];

        /* Garbage grows steadily too, until it is collected. */
        if (finding->survived.bytes < finding->pending.bytes / 3)
            continue;
        add_amount(sum, steady_total(growth));
        finding->growth.bytes = MAX(finding->growth.bytes, MIN(*sum, finding->at_end.bytes));
        finding->growth.variance = finding->at_end.variance;
    }
    free(sums);
    ARRAY_FREE(growths->list);
    map_free(&growths->indexes);
}
