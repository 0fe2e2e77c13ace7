/* A map for keys that mostly count up, such as a recording's ids. Neighbours share a page, so a
 * walk over related ids stays in the cache. Any key will do, and memory follows the keys in use. */
#ifndef VIGIL_BASE_ID_MAP_H
#define VIGIL_BASE_ID_MAP_H

#include "base/map.h"

/* A zeroed one is empty. */
struct id_map {
    struct map pages;
};

/* As for a map: values are not 0, and putting 0 removes the key. Returns the value that it had. */
uint64_t id_map_put(struct id_map *map, uint64_t id, uint64_t value);
uint64_t id_map_get(const struct id_map *map, uint64_t id);
/* `dispose`, if not NULL, is given each value as a pointer. */
void id_map_free(struct id_map *map, void (*dispose)(void *));

#endif
