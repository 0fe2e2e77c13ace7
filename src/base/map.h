/* A hash map from 64-bit keys to non-zero 64-bit values (numbers or pointers). */
#ifndef VIGIL_BASE_MAP_H
#define VIGIL_BASE_MAP_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct map_entry {
    uint64_t key, value;
};

/* A zeroed map is empty. */
struct map {
    struct map_entry *entries;
    size_t count, capacity;
};

/* `entry` points at each entry in turn. The map must not change meanwhile. */
#define MAP_EACH(entry, map)                                           \
    for (struct map_entry * (entry) = map_next(&(map), NULL); (entry); \
         (entry) = map_next(&(map), entry))

static inline uint64_t hash_mix(uint64_t value)
{
    const __uint128_t product = (__uint128_t)(value ^ 0x2d358dccaa6c78a5) * 0x9e3779b97f4a7c15;

    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t hash_bytes(const void *bytes, size_t size);

static inline uint64_t hash_text(const char *text)
{
    return hash_bytes(text, strlen(text));
}

static inline uint64_t pair_key(uint32_t high, uint32_t low)
{
    return (uint64_t)high << 32 | low;
}

/* The key's entry, or the empty one where it would go. The map must have room. */
static inline struct map_entry *map_probe(const struct map *map, uint64_t key)
{
    const size_t mask = map->capacity - 1;
    size_t at = hash_mix(key) & mask;

    while (map->entries[at].value && map->entries[at].key != key)
        at = (at + 1) & mask;
    return &map->entries[at];
}

/* 0 if the key is absent. Inline, so that each caller's branches are predicted apart. */
static inline uint64_t map_get(const struct map *map, uint64_t key)
{
    return map->count ? map_probe(map, key)->value : 0;
}

/* Both return the value that the key had, or 0. */
uint64_t map_put(struct map *map, uint64_t key, uint64_t value);
uint64_t map_remove(struct map *map, uint64_t key);
/* For one of very many maps, where memory matters more than short probes. `value` is not 0. */
uint64_t map_put_densely(struct map *map, uint64_t key, uint64_t value);
struct map_entry *map_next(const struct map *map, struct map_entry *after);
void map_free(struct map *map);

static inline void *map_get_pointer(const struct map *map, uint64_t key)
{
    return (void *)(uintptr_t)map_get(map, key);
}

static inline void map_put_pointer(struct map *map, uint64_t key, const void *pointer)
{
    map_put(map, key, (uintptr_t)pointer);
}

#endif
