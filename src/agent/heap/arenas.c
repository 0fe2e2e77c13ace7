/* jemalloc can free a whole arena in one call, and does not say what was in it. So it is asked
 * beforehand for the arena of each sample. */
#include "agent/heap/heap.h"
#include "agent/heap/own_calls.h"
#include "agent/loader/lookup.h"

#include <limits.h>
#include <string.h>

enum { LONGEST_PATH = 4, ARENA_PLACE = 1 };

/* A control's name, as jemalloc numbers its parts. */
struct path {
    size_t parts[LONGEST_PATH], length;
};

static int (*control)(const char *name, void *old, size_t *size, void *new, size_t new_size);
static int (*translate)(const char *name, size_t *parts, size_t *length);
static _Atomic unsigned first_own_arena = UINT_MAX; /* jemalloc refuses to reset those before */

void arenas_prepare(void)
{
    control = lookup_next("mallctl");
    translate = control ? lookup_next("mallctlnametomib") : NULL;
}

static struct path path_of(const char *name)
{
    struct path path = {.length = LONGEST_PATH};

    return translate(name, path.parts, &path.length) == 0 ? path : (struct path){0};
}

static bool is_call(const size_t *parts, size_t length, const char *name, bool of_any_arena)
{
    struct path path = path_of(name);

    if (of_any_arena)
        path.parts[ARENA_PLACE] = parts[ARENA_PLACE];
    return length == path.length && memcmp(parts, path.parts, length * sizeof *parts) == 0;
}

static void note_first_own_arena(void)
{
    unsigned count, none = UINT_MAX;

    if (control("arenas.narenas", &count, &(size_t){sizeof count}, NULL, 0) == 0)
        atomic_compare_exchange_strong(&first_own_arena, &none, count);
    allocator.has_own_arenas = true;
}

static void release_if_in(void *block, size_t arena)
{
    unsigned found;

    if (control("arenas.lookup", &found, &(size_t){sizeof found}, &block, sizeof block) == 0 &&
        found == arena)
        heap_release(block);
}

void arenas_before_path(const size_t *parts, size_t length)
{
    if (!translate || length <= ARENA_PLACE || length >= LONGEST_PATH)
        return;

    KEEP_ERRNO();

    if (!allocator.has_own_arenas && is_call(parts, length, "arenas.create", false))
        note_first_own_arena();
    if (parts[ARENA_PLACE] < first_own_arena || !(is_call(parts, length, "arena.0.reset", true) ||
                                                  is_call(parts, length, "arena.0.destroy", true)))
        return;
    heap_report(true);
    /* jemalloc crashes when it is asked about an address that was never its own. */
    if (!allocator.has_pools)
        sampled_blocks_visit(release_if_in, parts[ARENA_PLACE]);
    /* The blocks that are no samples go uncounted, so from now on the samples must do. */
    allocator.uncounted = HEAP_UNMEASURED;
    heap_report(true);
}

void arenas_before_name(const char *name)
{
    if (!translate || strncmp(name, "arena", strlen("arena")) != 0)
        return;

    KEEP_ERRNO();
    const struct path path = path_of(name);

    arenas_before_path(path.parts, path.length);
}
