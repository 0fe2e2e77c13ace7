#include "base/id_map.h"

static void set_page(struct id_map *map, uint64_t number, struct id_page *page)
{
    if (number < MOST_LISTED_PAGES)
        *ARRAY_AT(map->listed, number) = page;
    else
        map_put_pointer(&map->others, number, page);
}

uint64_t id_map_put(struct id_map *map, uint64_t id, uint64_t value)
{
    struct id_page *page = id_map_page(map, id / PAGE_IDS);

    if (!page)
        set_page(map, id / PAGE_IDS, page = NEW(struct id_page));

    const uint64_t old = page->values[id % PAGE_IDS];

    page->values[id % PAGE_IDS] = value;
    page->count += (uint64_t)((value != 0) - (old != 0));
    if (!page->count) {
        set_page(map, id / PAGE_IDS, NULL);
        free(page);
    }
    return old;
}

static void free_page(struct id_page *page, void (*dispose)(void *))
{
    for (size_t i = 0; page && dispose && i < PAGE_IDS; i++)
        if (page->values[i])
            dispose((void *)(uintptr_t)page->values[i]);
    free(page);
}

void id_map_free(struct id_map *map, void (*dispose)(void *))
{
    ARRAY_EACH (page, map->listed)
        free_page(*page, dispose);
    MAP_EACH (entry, map->others)
        free_page((void *)(uintptr_t)entry->value, dispose);
    ARRAY_FREE(map->listed);
    map_free(&map->others);
}
