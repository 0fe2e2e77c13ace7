/* lost MODE: functions named lose_ lose their blocks, and those named keep_ leave theirs reachable,
 * each in another way. */
#include "burn.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>

enum { KIB = 1024, MIB = 1024 * KIB };

struct node {
    struct node *next;
    char rest[40];
    void *payload;
};

static void *volatile global[8];
static __thread void *volatile local;
static _Atomic int ready;

static NAMED void *obtain(size_t size)
{
    void *volatile block = calloc(1, size);

    CHECK(block != NULL);
    return block;
}

#define LOSER(name, size)        \
    static NAMED void name(void) \
    {                            \
        (void)obtain(size);      \
        KEEP_FRAME();            \
    }
LOSER(lose_small, 24)
LOSER(lose_mapped, MIB)
LOSER(lose_in_thread, 700)
LOSER(lose_in_child, 900)

/* 100 nodes of 56 bytes. */
static NAMED void lose_ring(void)
{
    struct node *first = obtain(sizeof *first), *last = first;

    for (int i = 1; i < 100; i++)
        last = last->next = obtain(sizeof *first);
    last->next = first;
}

/* Its owner waits in the allocator's cache, and still points at it. */
static NAMED void lose_with_owner(void)
{
    struct node *volatile owner = obtain(sizeof *owner);

    owner->payload = obtain(300);
    free(owner);
}

static NAMED void keep_in_many_ways(void)
{
    static volatile struct __attribute__((packed)) {
        char pad[3];
        void *block;
    } packed;
    void **pool = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    void **shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    void **table = global[0] = obtain(MIB);
    int ends[2];

    table[5000] = obtain(100);
    global[1] = (char *)obtain(1000) + 777;
    global[2] = (char *)obtain(24) + 16;
    global[3] = (void *)((uintptr_t)obtain(100) | UINT64_C(0xfffa) << 48 | 1);
    global[4] = aligned_alloc(65536, MIB);
    local = obtain(100);
    packed.block = obtain(100);
    *shared = obtain(100);
    *pool = obtain(100);
    CHECK(mprotect(pool, 4096, PROT_NONE) == 0 && pipe(ends) == 0);
    CHECK(epoll_ctl(epoll_create1(0), EPOLL_CTL_ADD, ends[0],
                    &(struct epoll_event){EPOLLIN, {.ptr = obtain(100)}}) == 0);
}

static NAMED void *keep_on_stack(void *unused)
{
    void *volatile block = obtain(100);

    local = obtain(100);
    for (ready++; block;)
        pause();
    return unused;
}

static NAMED void *keep_in_register(void *unused)
{
    uintptr_t block = (uintptr_t)obtain(100);

    for (ready++; block;) {
        __asm__ volatile("" : "+r"(block));
        usleep(1000);
    }
    return unused;
}

static void wait_in_coroutine(void)
{
    for (ready++;;)
        pause();
}

static NAMED void keep_below_coroutine(ucontext_t *to)
{
    void *volatile block = obtain(100);
    ucontext_t from;

    swapcontext(&from, to);
    free(block);
}

static void *start_coroutine(void *unused)
{
    char stack[64 * KIB];
    ucontext_t context;

    getcontext(&context);
    context.uc_stack = (stack_t){stack, 0, sizeof stack};
    makecontext(&context, wait_in_coroutine, 0);
    keep_below_coroutine(&context);
    return unused;
}

static void *lose_and_end(void *unused)
{
    lose_in_thread();
    return unused;
}

static void mode_exit(void)
{
    start_thread(keep_on_stack, NULL, 0);
    start_thread(keep_in_register, NULL, 0);
    start_thread(start_coroutine, NULL, 0);
    while (ready < 3)
        usleep(1000);
    keep_in_many_ways();
    join_threads((pthread_t[]){start_thread(lose_and_end, NULL, 0)}, 1);
    if (fork() == 0) {
        lose_in_child();
        _exit(0);
    }
    wait(NULL);
    lose_mapped();
    lose_ring();
    lose_with_owner();
    lose_small();
}

static void mode__exit(void)
{
    mode_exit();
    _exit(0);
}

static void mode_rings(void)
{
    for (int i = 0; i < 3000; i++)
        lose_ring();
}

/* Each CPU sample saves the pointer with the other registers. */
static NAMED void lose_after_work(void)
{
    uintptr_t block = (uintptr_t)obtain(500);

    for (const int64_t end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + 30 * MS;
         clock_ns(CLOCK_THREAD_CPUTIME_ID) < end;)
        for (int i = 0; i < 1000000; i++)
            __asm__ volatile("" : "+r"(block));
}

static void keep_in_handler(int number)
{
    void *volatile block = obtain((size_t)number);

    for (ready++; block;)
        pause();
}

/* The handler asks for an alternate stack, and so runs on the agent's. */
static void *wait_in_handler(void *unused)
{
    const struct sigaction action = {.sa_handler = keep_in_handler, .sa_flags = SA_ONSTACK};

    CHECK(sigaction(SIGUSR1, &action, NULL) == 0 && raise(SIGUSR1) == 0);
    return unused;
}

static void mode_sampled(void)
{
    start_thread(wait_in_handler, NULL, 0);
    while (!ready)
        usleep(1000);
    lose_after_work();
}

static void mode_killed(void)
{
    lose_small();
    raise(SIGKILL);
}

static void mode_damaged(void)
{
    volatile size_t too_much = 64;

    lose_small();
    global[0] = obtain(24);
    global[1] = obtain(24);
    memset(global[0], 0x41, too_much);
}

static void mode_own_break(void)
{
    lose_small();
    memset(sbrk(4096), 0x41, 4096);
    for (int i = 0; i < 100; i++)
        lose_ring();
}

/* Every block is reachable at every moment. */
static NAMED void *keep_churning(void *unused)
{
    void *volatile blocks[256] = {0};

    for (uint32_t random = 1;; random = random * 1664525 + 1013904223) {
        const size_t size = random >> 4 & (random % 64 ? 2047 : 262143);

        blocks[random >> 24] = realloc(blocks[random >> 24], size + 1);
        if (random % 1024 == 0)
            usleep(2000);
    }
    return unused;
}

static void mode_service(void)
{
    lose_ring();
    start_thread(keep_churning, NULL, 0);
    puts("ready");
    fflush(stdout);
    keep_churning(NULL);
}

static void *spin(void *unused)
{
    burn(10000 * MS);
    return unused;
}

static void mode_busy(void)
{
    for (int i = 0; i < 8; i++)
        start_thread(spin, NULL, 0);
    burn(30 * MS);
    lose_small();
    lose_ring();
    lose_with_owner();
}

/* For bench/: MILLIONS of blocks in a list, and one ring that is lost. */
static void mode_many(void)
{
    const char *millions = getenv("MILLIONS");

    CHECK(millions != NULL);
    lose_ring();
    for (long i = 0, count = atol(millions) * 1000000; i < count; i++) {
        struct node *node = obtain(24);

        node->next = global[0];
        global[0] = node;
    }
}

static const struct mode modes[] = {
    {"exit", mode_exit},       {"_exit", mode__exit},     {"killed", mode_killed},
    {"sampled", mode_sampled}, {"damaged", mode_damaged}, {"service", mode_service},
    {"many", mode_many},       {"rings", mode_rings},     {"own_break", mode_own_break},
    {"busy", mode_busy},
};

int main(int argc, char **argv)
{
    pick_mode(argc, argv, modes, COUNT(modes))->run();
    return 0;
}
