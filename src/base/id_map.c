#include "base/id_map.h"

#include "base/alloc.h"

enum { PAGE_IDS = 32 };

struct page {
    uint64_t count, values[PAGE_IDS];
};

uint64_t id_map_get(const struct id_map *map, uint64_t id)
{
    const struct page *page = map_get_pointer(&map->pages, id / PAGE_IDS);

    return page ? page->values[id % PAGE_IDS] : 0;
}

uint64_t id_map_put(struct id_map *map, uint64_t id, uint64_t value)
{
    struct page *page = map_get_pointer(&map->pages, id / PAGE_IDS);

    if (!page)
        map_put_pointer(&map->pages, id / PAGE_IDS, page = NEW(struct page));

    const uint64_t old = page->values[id % PAGE_IDS];

    page->values[id % PAGE_IDS] = value;
    page->count += (uint64_t)((value != 0) - (old != 0));
    if (!page->count) {
        map_remove(&map->pages, id / PAGE_IDS);
        free(page);
    }
    return old;
}

void id_map_free(struct id_map *map, void (*dispose)(void *))
{
    MAP_EACH (entry, map->pages) {
        struct page *page = (void *)(uintptr_t)entry->value;

        for (size_t i = 0; dispose && i < PAGE_IDS; i++)
            if (page->values[i])
                dispose((void *)(uintptr_t)page->values[i]);
        free(page);
    }
    map_free(&map->pages);
}
