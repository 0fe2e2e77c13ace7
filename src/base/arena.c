#include "base/arena.h"

#include "base/array.h"

#include <stdint.h>

enum { SMALLEST_BLOCK = 4096, LARGEST_BLOCK = 1 << 20 };

struct arena_block {
    struct arena_block *older;
    uint64_t words[];
};

void *arena_alloc(struct arena *arena, size_t size)
{
    size = (size + 7) & ~(size_t)7;
    if (!arena->newest || size > arena->size - arena->used) {
        const size_t usual = MIN(MAX(arena->size * 2, SMALLEST_BLOCK), LARGEST_BLOCK);
        const size_t room = MAX(usual, size);
        struct arena_block *block = xcalloc(1, sizeof *block + room);

        block->older = arena->newest;
        *arena = (struct arena){.newest = block, .size = room};
    }
    arena->used += size;
    return (char *)arena->newest->words + arena->used - size;
}

void *arena_copy(struct arena *arena, const void *bytes, size_t size)
{
    void *copy = arena_alloc(arena, size + 1);

    return size ? memcpy(copy, bytes, size) : copy;
}

void arena_free(struct arena *arena)
{
    for (struct arena_block *block = arena->newest, *older; block; block = older) {
        older = block->older;
        free(block);
    }
    *arena = (struct arena){0};
}
