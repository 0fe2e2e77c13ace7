/* A service with a known profile: service SECONDS [fork]. Each round burns CPU in `serve`, drops 1
 * MiB in `scratch` and sleeps; with `fork`, a child and a thread also allocate 1 MiB each. It holds
 * 32 MiB from `cache` throughout, and 1 MiB more from `leak` each round. Prints the count of
 * rounds.
 */
#include "burn.h"

#define VIGIL_MARKERS_ONLY
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
#include <vigil.h>

#define ALLOCATOR(name)                                 \
    static NAMED void *name(size_t megabytes)           \
    {                                                   \
        void *volatile block = malloc(megabytes << 20); \
        return block;                                   \
    }

ALLOCATOR(cache)
ALLOCATOR(leak)
ALLOCATOR(scratch)
ALLOCATOR(in_child)
ALLOCATOR(in_thread)

static void *work(void *unused)
{
    free(in_thread(1));
    return unused;
}

static NAMED void serve(void)
{
    burn(20 * MS);
    __asm__ volatile("");
}

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
    const double end = now() + strtod(argv[1], NULL);
    pthread_t thread;
    int rounds = 0;

    vigil_phase("warm up");
    cache(32);
    vigil_phase("steady");
    vigil_label("tenant name", "a");
    for (; now() < end; rounds++) {
        serve();
        free(scratch(1));
        leak(1);
        if (argc > 2 && fork() == 0)
            _exit(!in_child(1));
        wait(NULL);
        if (argc > 2 && pthread_create(&thread, NULL, work, NULL) == 0)
            pthread_join(thread, NULL);
        usleep(30 * 1000);
    }
    printf("%d\n", rounds);
    return 0;
}
