/* A map for keys that mostly count up, such as a recording's ids. Neighbours share a page, so a
 * walk over related ids stays in the cache. Any key will do, and memory follows the keys in use. */
#ifndef VIGIL_BASE_ID_MAP_H
#define VIGIL_BASE_ID_MAP_H

#include "base/array.h"
#include "base/map.h"

enum { PAGE_IDS = 32, MOST_LISTED_PAGES = 1 << 15 };

struct id_page {
    uint64_t count, values[PAGE_IDS];
};

/* A zeroed one is empty. */
struct id_map {
    ARRAY(struct id_page *) listed; /* the first pages, which need no hashing */
    struct map others;
};

static inline struct id_page *id_map_page(const struct id_map *map, uint64_t number)
{
    return number < map->listed.count ? map->listed.items[number]
                                      : map_get_pointer(&map->others, number);
}

static inline uint64_t id_map_get(const struct id_map *map, uint64_t id)
{
    const struct id_page *page = id_map_page(map, id / PAGE_IDS);

    return page ? page->values[id % PAGE_IDS] : 0;
}

/* As for a map: values are not 0, and putting 0 removes the key. Returns the value that it had. */
uint64_t id_map_put(struct id_map *map, uint64_t id, uint64_t value);
/* `dispose`, if not NULL, is given each value as a pointer. */
void id_map_free(struct id_map *map, void (*dispose)(void *));

#endif
