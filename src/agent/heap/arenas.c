/* jemalloc can free a whole arena in one call, and does not say what was in it. So it is asked
 * beforehand for the arena of each sample. */
#include "agent/heap/heap.h"
#include "agent/heap/own_calls.h"
#include "agent/loader/lookup.h"

#include <limits.h>
#include <string.h>

enum { LONGEST_PATH = 4, ARENA_PLACE = 1, REMEMBERED_RESETS = 64 };

/* A control's name, as jemalloc numbers its parts. */
struct path {
    size_t parts[LONGEST_PATH], length;
};

static int (*control)(const size_t *parts, size_t length, void *old, size_t *size, void *new,
                      size_t new_size);
static int (*translate)(const char *name, size_t *parts, size_t *length);
static _Atomic unsigned first_own_arena = UINT_MAX; /* jemalloc refuses to reset those before */

void arenas_prepare(void)
{
    control = lookup_next("mallctlbymib");
    translate = control ? lookup_next("mallctlnametomib") : NULL;
}

static struct path path_of(const char *name)
{
    struct path path = {.length = LONGEST_PATH};

    return translate(name, path.parts, &path.length) == 0 ? path : (struct path){0};
}

/* UINT_MAX if there is no answer. `question` may be NULL. */
static unsigned ask(const struct path *path, void *question, size_t size)
{
    unsigned answer = UINT_MAX;

    control(path->parts, path->length, &answer, &(size_t){sizeof answer}, question, size);
    return answer;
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
    const struct path count = path_of("arenas.narenas");

    atomic_compare_exchange_strong(&first_own_arena, &(unsigned){UINT_MAX}, ask(&count, NULL, 0));
    allocator.has_own_arenas = true;
}

/* jemalloc refuses to destroy such an arena. Its statistics are as of the last epoch. */
static bool has_threads(size_t arena)
{
    const struct path epoch = path_of("epoch");
    struct path threads = path_of("stats.arenas.0.nthreads");

    control(epoch.parts, epoch.length, NULL, NULL, &(uint64_t){1}, sizeof(uint64_t));
    threads.parts[ARENA_PLACE + 1] = arena;
    return ask(&threads, NULL, 0);
}

/* Some programs reset an arena for each request, far more often than a sample is taken. */
static bool may_have_samples(size_t arena)
{
    static _Atomic uint64_t at_reset[REMEMBERED_RESETS];
    const uint64_t now = allocator.arena_samples << 16 | (uint16_t)arena;

    return atomic_exchange(&at_reset[arena % REMEMBERED_RESETS], now) != now;
}

struct doomed {
    struct path lookup;
    size_t arena;
};

static void release_if_doomed(void *block, const void *context)
{
    const struct doomed *doomed = context;

    if (ask(&doomed->lookup, (void *)&block, sizeof block) == doomed->arena)
        heap_release(block);
}

static void release_arena(size_t arena)
{
    heap_report(true);
    /* jemalloc crashes when it is asked about an address that was never its own. */
    if (!allocator.has_pools)
        sampled_blocks_visit(release_if_doomed, &(struct doomed){path_of("arenas.lookup"), arena});
    /* The blocks that are no samples go uncounted, so from now on the samples must do. */
    allocator.uncounted = HEAP_UNMEASURED;
    heap_report(true);
}

void arenas_before_path(const size_t *parts, size_t length)
{
    if (!translate || length <= ARENA_PLACE || length >= LONGEST_PATH)
        return;

    KEEP_ERRNO();
    const size_t arena = parts[ARENA_PLACE];

    if (!allocator.has_own_arenas && is_call(parts, length, "arenas.create", false))
        note_first_own_arena();
    if (arena >= first_own_arena &&
        (is_call(parts, length, "arena.0.reset", true) ||
         (is_call(parts, length, "arena.0.destroy", true) && !has_threads(arena))) &&
        may_have_samples(arena))
        release_arena(arena);
}

void arenas_before_name(const char *name)
{
    if (!translate || strncmp(name, "arena", strlen("arena")) != 0)
        return;

    KEEP_ERRNO();
    const struct path path = path_of(name);

    arenas_before_path(path.parts, path.length);
}
