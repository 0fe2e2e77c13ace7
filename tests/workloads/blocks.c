/* blocks MODE: allocations whose right account is known; each function's comment gives it. */
#define _GNU_SOURCE
#include "burn.h"

#include <malloc.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum { KIB = 1024, MIB = 1024 * KIB };

static void *volatile kept;
static volatile size_t too_much = SIZE_MAX / 2;

static NAMED void *xmalloc(size_t size)
{
    void *block = malloc(size);

    CHECK(block != NULL);
    return block;
}

/* Nine blocks of 1,000 bytes stay live. */
static NAMED void whole_family(void)
{
    void *block;

    kept = malloc(1000);
    kept = calloc(10, 100);
    kept = realloc(NULL, 1000);
    kept = reallocarray(NULL, 10, 100);
    kept = memalign(64, 1000);
    kept = aligned_alloc(8, 1000);
    kept = valloc(1000);
    CHECK(posix_memalign(&block, 64, 1000) == 0);
    kept = xmalloc(1000);
    CHECK(!malloc(too_much) && !calloc(too_much, 4) && posix_memalign(&block, 3, 8) == EINVAL);
}

/* 3 MiB stay live. */
static NAMED void survives_failure(void)
{
    kept = malloc(3 * MIB);
    CHECK(realloc(kept, too_much) == NULL);
}

static NAMED void first_size(void)
{
    kept = malloc(4 * MIB);
}

/* Takes the block over from first_size: 1 MiB stays live, of 9 allocated. */
static NAMED void later_sizes(void)
{
    kept = realloc(kept, 8 * MIB);
    kept = realloc(kept, MIB);
}

static void mode_family(void)
{
    whole_family();
    survives_failure();
    first_size();
    later_sizes();
}

/* One call site: 2,000,000 blocks of 32 bytes and 64 of 1 MiB, all freed. */
static NAMED void mixed_sizes(void)
{
    for (int i = 0; i < 2000064; i++) {
        kept = malloc(i % 31251 == 31250 ? MIB : 32);
        free(kept);
    }
}

static NAMED void in_parent(void)
{
    kept = malloc(8 * MIB);
}

static NAMED void in_child(void)
{
    kept = malloc(16 * MIB);
}

/* Two children in turn free what they inherit and keep 16 MiB each: the peak is 24 MiB. */
static void mode_forks(void)
{
    in_parent();
    for (int i = 0; i < 2; i++) {
        if (fork() == 0) {
            free(kept);
            in_child();
            _exit(0);
        }
        wait(NULL);
    }
}

/* Children too brief to be read through /proc keep 16 MiB each. */
static void mode_brief_forks(void)
{
    for (int i = 0; i < 1000; i++) {
        if (fork() == 0) {
            in_child();
            _exit(0);
        }
        wait(NULL);
    }
}

/* Threads free each other's blocks, so addresses are reused at once. Nothing stays live. */
static NAMED void *trade(void *unused)
{
    static void *shelf;

    for (int i = 0; i < 50000; i++)
        free(__atomic_exchange_n(&shelf, i == 49999 ? NULL : malloc(2000), __ATOMIC_SEQ_CST));
    return unused;
}

static void mode_trade(void)
{
    pthread_t threads[4];

    for (size_t i = 0; i < COUNT(threads); i++)
        threads[i] = start_thread(trade, NULL, 0);
    join_threads(threads, COUNT(threads));
}

static NAMED void set_up(void)
{
    kept = xmalloc(32 * MIB);
}

static NAMED void drip(void)
{
    kept = xmalloc(64 * KIB);
}

static NAMED void *cache(void)
{
    return xmalloc(64 * KIB);
}

static NAMED void scratch(void)
{
    for (int i = 0; i < 2000; i++)
        free(kept = xmalloc(200));
}

/* Only drip leaks. set_up holds memory throughout, and cache grows but is freed. */
static void mode_leak(void)
{
    static void *cached[300];

    set_up();
    for (size_t i = 0; i < COUNT(cached); i++) {
        drip();
        cached[i] = cache();
        scratch();
        burn(4 * MS);
    }
    for (size_t i = 0; i < COUNT(cached); i++)
        free(cached[i]);
}

/* Maps 96 MiB, gives 32 back, and uses 48. */
static NAMED char *make_pool(void)
{
    char *pool = mmap(NULL, 96 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    CHECK(pool != MAP_FAILED && munmap(pool + 64 * MIB, 32 * MIB) == 0);
    /* Slowly, since perf's ring holds only some dozens of page faults' stacks. */
    for (size_t done = 0; done < 48 * MIB; done += MIB) {
        memset(pool + done, 1, MIB);
        usleep(4000);
    }
    KEEP_FRAME();
    return pool;
}

static void mode_late_pool(void)
{
    kept = xmalloc(1);
    CHECK(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0);
    usleep(400000);
    kept = make_pool();
}

static void mode_hidden_growth(void)
{
    for (volatile int i = 0; i <= 200; i++) {
        kept = xmalloc(i ? 100000 : 64 * MIB);
        usleep(4000);
    }
}

static void mode_remap(void)
{
    CHECK(mremap(make_pool(), 8 * MIB, 16 * MIB, MREMAP_MAYMOVE) != MAP_FAILED);
    memset(kept = xmalloc(4 * MIB), 1, 4 * MIB);
    usleep(500000);
}

static NAMED void reserve(void)
{
    CHECK(mmap(NULL, 64L * KIB * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1,
               0) != MAP_FAILED);
}

/* Beside the pool, 16 MiB of heap are resident. */
static void mode_pool(void)
{
    reserve();
    make_pool();
    memset(kept = xmalloc(16 * MIB), 1, 16 * MIB);
    usleep(700000);
}

/* Holds 200 MiB, and dies as the OOM killer's victims do. */
static NAMED void gorge(void)
{
    for (int i = 0; i < 200; i++)
        memset(kept = xmalloc(MIB), 1, MIB);
    raise(SIGKILL);
}

/* Allocates 1000 + N bytes under N + 1 calls of itself. */
static NAMED void descend(int left, size_t size)
{
    volatile char room[200] = {0};

    if (left)
        descend(left - 1, size);
    else
        free(kept = xmalloc(size));
    room[0] = room[1];
}

static void *wander(void *unused)
{
    uint32_t random = 1;

    for (int i = 0; i < 20000; i++) {
        random = random * 1664525 + 1013904223;
        descend((int)(random >> 27), 1000 + (random >> 27));
    }
    return unused;
}

static void mode_depths(void)
{
    pthread_t thread;

    CHECK(pthread_create(&thread, NULL, wander, NULL) == 0);
    wander(NULL);
    pthread_join(thread, NULL);
    if (fork() == 0)
        _exit(wander(NULL) != NULL);
    wait(NULL);
}

static NAMED void make_caption(void)
{
    char *caption;

    CHECK(asprintf(&caption, "%1000000d", 1) > 0);
    kept = caption;
}

static const struct mode modes[] = {
    {"caption", make_caption},
    {"family", mode_family},
    {"mixed_sizes", mixed_sizes},
    {"forks", mode_forks},
    {"brief_forks", mode_brief_forks},
    {"trade", mode_trade},
    {"leak", mode_leak},
    {"pool", mode_pool},
    {"remap", mode_remap},
    {"late_pool", mode_late_pool},
    {"hidden_growth", mode_hidden_growth},
    {"gorge", gorge},
    {"depths", mode_depths},
};

int main(int argc, char **argv)
{
    pick_mode(argc, argv, modes, COUNT(modes))->run();
    return 0;
}
