/* Each region of addresses has a small map of its own, so that neighbours share the cache and no
 * large table is ever copied. Most exact blocks fit in a map's value, whose lowest bit tells them
 * from a pointer. */
#include "capture/accounts/heap/blocks.h"

#include "base/alloc.h"

enum { REGION_BITS = 18, SITE_BITS = 22, SIZE_BITS = 19, BIRTH_BITS = 22, BIRTH_STEP_BITS = 16 };
/* The clock of a free is coarse, and may be behind that of the birth. */
enum { MOST_STEPS_AHEAD = 1 << 10 };
enum { MOST_ROOMY_REGIONS = 32 };

#define LOW_BITS(value, count) ((value) & ((UINT64_C(1) << (count)) - 1))

static uint64_t pack(const struct block *block)
{
    if (block->sample.rate == 1 && !(block->site >> SITE_BITS) &&
        !(block->sample.size >> SIZE_BITS))
        return ((((uint64_t)block->born >> BIRTH_STEP_BITS) << SIZE_BITS | block->sample.size)
                    << SITE_BITS |
                block->site)
                   << 1 |
               1;

    struct block *copy = xmalloc(sizeof *copy);

    *copy = *block;
    return (uintptr_t)copy;
}

static void unpack(uint64_t value, int64_t now, struct block *block)
{
    if (!(value & 1)) {
        *block = *(const struct block *)(uintptr_t)value;
        return;
    }

    const uint64_t latest = ((uint64_t)now >> BIRTH_STEP_BITS) + MOST_STEPS_AHEAD;
    const uint64_t birth = latest - LOW_BITS(latest - (value >> (64 - BIRTH_BITS)), BIRTH_BITS);

    *block = (struct block){LOW_BITS(value >> 1, SITE_BITS),
                            {.size = LOW_BITS(value >> (1 + SITE_BITS), SIZE_BITS), .rate = 1},
                            (int64_t)(birth << BIRTH_STEP_BITS)};
}

static void discard(uint64_t value)
{
    if (!(value & 1))
        free((void *)(uintptr_t)value);
}

static bool take(uint64_t value, int64_t now, struct block *block)
{
    if (!value)
        return false;
    unpack(value, now, block);
    discard(value);
    return true;
}

bool blocks_put(struct blocks *blocks, uint64_t address, const struct block *block,
                struct block *old)
{
    struct map *region = map_get_pointer(&blocks->regions, address >> REGION_BITS);

    if (!region)
        map_put_pointer(&blocks->regions, address >> REGION_BITS, region = NEW(struct map));
    return take((blocks->regions.count > MOST_ROOMY_REGIONS ? map_put_densely : map_put)(
                    region, address, pack(block)),
                block->born, old);
}

bool blocks_remove(struct blocks *blocks, uint64_t address, int64_t now, struct block *old)
{
    struct map *region = map_get_pointer(&blocks->regions, address >> REGION_BITS);

    if (!region || !take(map_remove(region, address), now, old))
        return false;
    if (!region->count) {
        map_remove(&blocks->regions, address >> REGION_BITS);
        map_free(region);
        free(region);
    }
    return true;
}

void blocks_visit(const struct blocks *blocks,
                  void (*visit)(void *context, uint64_t address, const struct block *block),
                  void *context)
{
    MAP_EACH (region, blocks->regions)
        MAP_EACH (entry, *(const struct map *)(uintptr_t)region->value) {
            struct block block;

            unpack(entry->value, 0, &block);
            visit(context, entry->key, &block);
        }
}

void blocks_free(struct blocks *blocks)
{
    MAP_EACH (each, blocks->regions) {
        struct map *region = (void *)(uintptr_t)each->value;

        MAP_EACH (entry, *region)
            discard(entry->value);
        map_free(region);
        free(region);
    }
    map_free(&blocks->regions);
}
