#include "runtime/jit/announcements.h"

enum { PAGE_BITS = 10, LARGEST_FUNCTION = 16 << 20, MOST_LINKS = 1 << 22 };

void announcements_free(struct announcements *all)
{
    ARRAY_FREE(all->links);
    ARRAY_FREE(all->changes);
    map_free(&all->pages);
    arena_free(&all->arena);
}

static const struct page_link *link_at(const struct announcements *all, uint64_t number)
{
    return number ? &all->links.items[number - 1] : NULL;
}

#define EACH_LINK(link, page)                                                               \
    for (const struct page_link *(link) = link_at(all, map_get(&all->pages, page)); (link); \
         (link) = link_at(all, (link)->older))

static const struct announcement *newest_overlap(const struct announcements *all,
                                                 const struct announcement *added)
{
    const uint64_t end = added->start + added->size;

    for (uint64_t page = added->start >> PAGE_BITS; page <= (end - 1) >> PAGE_BITS; page++)
        EACH_LINK (link, page) {
            const struct announcement *old = link->announcement;

            if (old->start < end && added->start < old->start + old->size)
                return old;
        }
    return NULL;
}

void announcements_note_change(struct announcements *all, int64_t time)
{
    const int64_t last = all->changes.count ? all->changes.items[all->changes.count - 1] : 0;

    ARRAY_PUSH(all->changes, MAX(time, last));
}

void announcements_add(struct announcements *all, struct announcement added)
{
    if (!*added.name || !added.size || added.size > LARGEST_FUNCTION ||
        added.start >> JIT_ADDRESS_BITS || all->links.count >= MOST_LINKS)
        return;

    const struct announcement *old = newest_overlap(all, &added);

    if (old && old->start == added.start && old->size == added.size &&
        strcmp(old->name, added.name) == 0)
        return;
    if (old) {
        announcements_note_change(all, added.earliest);
        announcements_note_change(all, added.latest);
    }
    added.name = arena_copy(&all->arena, added.name, strlen(added.name));

    const struct announcement *kept =
        memcpy(arena_alloc(&all->arena, sizeof added), &added, sizeof added);

    for (uint64_t page = added.start >> PAGE_BITS;
         page <= (added.start + added.size - 1) >> PAGE_BITS; page++) {
        const uint32_t older = (uint32_t)map_put(&all->pages, page, all->links.count + 1);

        ARRAY_PUSH(all->links, (struct page_link){kept, older});
    }
}

void announcements_at(const struct announcements *all, uint64_t address, holder_list *holders)
{
    holders->count = 0;
    EACH_LINK (link, address >> PAGE_BITS)
        if (address - link->announcement->start < link->announcement->size)
            ARRAY_PUSH(*holders, link->announcement);
    for (size_t low = 0, high = holders->count; low + 1 < high--; low++) {
        const struct announcement *swapped = holders->items[low];

        holders->items[low] = holders->items[high];
        holders->items[high] = swapped;
    }
}

size_t announcements_changes_by(const struct announcements *all, int64_t time)
{
    return FIRST_INDEX(i, all->changes.count, all->changes.items[i] > time);
}

ptrdiff_t holder_during(const holder_list *holders, int64_t from, int64_t to)
{
    ptrdiff_t found = NO_HOLDER;

    for (size_t i = 0; i < holders->count; i++) {
        const struct announcement *holder = holders->items[i];

        if (holder->latest <= from || (holder->earliest <= to && found == NO_HOLDER))
            found = (ptrdiff_t)i;
        else if (holder->earliest <= to)
            return HOLDER_UNCERTAIN;
    }
    return found;
}
