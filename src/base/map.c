/* Open addressing with linear probing. Removal shifts entries back, so there are no tombstones. */
#include "base/map.h"

#include "base/array.h"

enum { SMALL_CAPACITY = 1 << 15 };

uint64_t hash_bytes(const void *bytes, size_t size)
{
    const char *at = bytes;
    uint64_t hash = hash_mix(size), word;

    for (; size >= sizeof word; at += sizeof word, size -= sizeof word) {
        memcpy(&word, at, sizeof word);
        hash = hash_mix(hash ^ word);
    }
    for (word = 0; size > 0; size--)
        word = word << 8 | (uint8_t)*at++;
    return hash_mix(hash ^ word);
}

static void grow(struct map *map)
{
    struct map bigger = {.count = map->count, .capacity = MAX(map->capacity * 2, 16)};

    /* Fresh pages that are probed before they are written would fault twice. */
    bigger.entries = xrealloc(NULL, bigger.capacity, sizeof *bigger.entries);
    memset(bigger.entries, 0, bigger.capacity * sizeof *bigger.entries);
    MAP_EACH (entry, *map)
        *map_probe(&bigger, entry->key) = *entry;
    free(map->entries);
    *map = bigger;
}

uint64_t map_put(struct map *map, uint64_t key, uint64_t value)
{
    if (!value)
        return map_remove(map, key);
    /* Short probes matter more than memory while a map is small. */
    if (map->count * (map->capacity < SMALL_CAPACITY ? 4 : 2) >= map->capacity)
        grow(map);
    return map_put_densely(map, key, value);
}

uint64_t map_put_densely(struct map *map, uint64_t key, uint64_t value)
{
    if (map->count * 16 >= map->capacity * 13)
        grow(map);

    struct map_entry *entry = map_probe(map, key);
    const uint64_t old = entry->value;

    map->count += !old;
    *entry = (struct map_entry){key, value};
    return old;
}

uint64_t map_remove(struct map *map, uint64_t key)
{
    if (!map->count)
        return 0;

    const size_t mask = map->capacity - 1;
    size_t hole = (size_t)(map_probe(map, key) - map->entries);
    const uint64_t old = map->entries[hole].value;

    if (!old)
        return 0;
    for (size_t at = (hole + 1) & mask; map->entries[at].value; at = (at + 1) & mask) {
        const size_t home = hash_mix(map->entries[at].key) & mask;

        if (((at - home) & mask) >= ((at - hole) & mask)) {
            map->entries[hole] = map->entries[at];
            hole = at;
        }
    }
    map->entries[hole].value = 0;
    map->count--;
    return old;
}

struct map_entry *map_next(const struct map *map, struct map_entry *after)
{
    for (size_t at = after ? (size_t)(after - map->entries) + 1 : 0; at < map->capacity; at++)
        if (map->entries[at].value)
            return &map->entries[at];
    return NULL;
}

void map_free(struct map *map)
{
    free(map->entries);
    *map = (struct map){0};
}
