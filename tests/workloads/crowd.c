/* crowd stacks|threads|phases COUNT: a run that is large in one way.
 *
 *   stacks    allocates 64 bytes from each of COUNT distinct stacks, which are 24 calls deep and
 *             share only their first few; record it with --heap-rate 1
 *   threads   has COUNT threads asleep together for a second
 *   phases    goes through COUNT phases with different names, and allocates in each */
#define _GNU_SOURCE
#define VIGIL_MARKERS_ONLY
#include "burn.h"

#include <vigil.h>

enum { DEPTH = 24, STEPS = 16 };

static void *volatile last_block;
static void (*const steps[STEPS])(uint64_t path, int depth);

/* Each four bits of the path choose a callee. */
#define STEP(n)                                                        \
    static NAMED void step_##n(uint64_t path, int depth)               \
    {                                                                  \
        if (depth)                                                     \
            steps[path % STEPS](path / STEPS | path << 60, depth - 1); \
        else                                                           \
            last_block = malloc(64);                                   \
        KEEP_FRAME();                                                  \
    }
#define ADDRESS(n) step_##n,
#define EACH(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(a) X(b) X(c) X(d) X(e) X(f)

EACH(STEP)

static void (*const steps[STEPS])(uint64_t, int) = {EACH(ADDRESS)};

static void *doze(void *unused)
{
    nanosleep(&(struct timespec){1, 0}, NULL);
    return unused;
}

static void crowd_threads(size_t count)
{
    pthread_t *threads = calloc(count, sizeof *threads);

    CHECK(threads != NULL);
    for (size_t i = 0; i < count; i++)
        threads[i] = start_thread(doze, NULL, 64 << 10);
    join_threads(threads, count);
    free(threads);
}

static void crowd_phases(size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char name[32];

        snprintf(name, sizeof name, "step %zu", i);
        vigil_phase(name);
        step_0(i % STEPS, 1);
        burn(MS / 50);
    }
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);

    const size_t count = strtoul(argv[2], NULL, 10);

    if (strcmp(argv[1], "threads") == 0)
        crowd_threads(count);
    else if (strcmp(argv[1], "phases") == 0)
        crowd_phases(count);
    else
        for (uint64_t i = 0; i < count; i++)
            step_0(i * 0x9e3779b97f4a7c15, DEPTH - 1);
    return 0;
}
