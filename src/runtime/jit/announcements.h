/* What a JIT compiler has said lies where, and since when. */
#ifndef VIGIL_RUNTIME_JIT_ANNOUNCEMENTS_H
#define VIGIL_RUNTIME_JIT_ANNOUNCEMENTS_H

#include "base/arena.h"
#include "base/array.h"
#include "base/map.h"

#include <stdbool.h>

enum { JIT_ADDRESS_BITS = 48 };

struct announcement {
    uint64_t start, size;
    const char *name;
    int64_t earliest, latest; /* It was made between these times. */
};

struct page_link {
    const struct announcement *announcement;
    uint32_t older; /* index + 1 */
};

typedef ARRAY(const struct announcement *) holder_list;

/* A zeroed one is empty. */
struct announcements {
    ARRAY(struct page_link) links;
    struct map pages;       /* to the newest link's index + 1 */
    ARRAY(int64_t) changes; /* in order: when an address may have got a new holder */
    struct arena arena;
};

void announcements_free(struct announcements *all);
/* Copies the name. One that is absurd, or only repeats the last for its place, is left out. */
void announcements_add(struct announcements *all, struct announcement added);

/* All that have held the address, the first first. */
void announcements_at(const struct announcements *all, uint64_t address, holder_list *holders);
void announcements_note_change(struct announcements *all, int64_t time);
size_t announcements_changes_by(const struct announcements *all, int64_t time);

enum { NO_HOLDER = -1, HOLDER_UNCERTAIN = -2 };

/* The index of the one that held the address throughout, or one of the above. */
ptrdiff_t holder_during(const holder_list *holders, int64_t from, int64_t to);

#endif
