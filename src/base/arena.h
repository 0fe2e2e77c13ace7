/* Memory that is handed out in pieces, never moves, and is freed all at once. */
#ifndef VIGIL_BASE_ARENA_H
#define VIGIL_BASE_ARENA_H

#include <stddef.h>

/* A zeroed arena is empty. */
struct arena {
    struct arena_block *newest;
    size_t used, size;
};

/* Zeroed, and aligned to 8 bytes. */
__attribute__((returns_nonnull)) void *arena_alloc(struct arena *arena, size_t size);
/* The copy is followed by a NUL. */
__attribute__((returns_nonnull)) void *arena_copy(struct arena *arena, const void *bytes,
                                                  size_t size);
void arena_free(struct arena *arena);

#endif
