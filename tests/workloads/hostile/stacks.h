/* Modes with many threads or unusual stacks. */
#ifndef HOSTILE_STACKS_H
#define HOSTILE_STACKS_H

#include "work.h"

#include <limits.h>
#include <sys/mman.h>
#include <ucontext.h>

static void *hold_in_thread(void *unused)
{
    hold_memory();
    return unused;
}

static void mode_small_stack(void)
{
    enum { WORKERS = 4 };
    pthread_t threads[WORKERS + 1];

    for (int i = 0; i < WORKERS; i++)
        threads[i] = start_thread(work_share, (void *)WORKERS, PTHREAD_STACK_MIN);
    threads[WORKERS] = start_thread(hold_in_thread, NULL, PTHREAD_STACK_MIN);
    join_threads(threads, COUNT(threads));
}

static void mode_many_threads(void)
{
    enum { THREADS = 2000, LARGEST_BATCH = 15 };
    pthread_t batch[LARGEST_BATCH];

    hold_memory();
    srand48(1);
    for (long left = THREADS; left > 0;) {
        /* Batches of one size would fall in step with the kernel's tick. */
        const long count = 1 + lrand48() % (left < LARGEST_BATCH ? left : LARGEST_BATCH);

        for (long i = 0; i < count; i++)
            batch[i] = start_thread(work_share, (void *)THREADS, 0);
        join_threads(batch, (size_t)count);
        left -= count;
    }
}

static NAMED void descend(int frames)
{
    volatile int canary = frames;

    if (frames > 1)
        descend(frames - 1);
    else
        hold_and_work();
    CHECK(canary == frames);
}

static void mode_deep(void)
{
    descend(5000);
}

enum { SWITCHES = 50 };

static ucontext_t scheduler_context, fiber_context;

static NAMED void fiber(void)
{
    hold_memory();
    for (int i = 0; i < SWITCHES; i++) {
        work(TOTAL / SWITCHES);
        CHECK(swapcontext(&fiber_context, &scheduler_context) == 0);
    }
}

/* The fiber's stack lies between two guard pages, so a stray read faults. */
static void mode_swapcontext(void)
{
    const size_t page = sysconf(_SC_PAGESIZE), size = 64 * 1024;
    char *area = mmap(NULL, size + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    CHECK(area != MAP_FAILED);
    CHECK(mprotect(area + page, size, PROT_READ | PROT_WRITE) == 0);
    CHECK(getcontext(&fiber_context) == 0);
    fiber_context.uc_stack = (stack_t){.ss_sp = area + page, .ss_size = size};
    fiber_context.uc_link = &scheduler_context;
    makecontext(&fiber_context, fiber, 0);
    for (volatile int i = 0; i <= SWITCHES; i++)
        CHECK(swapcontext(&scheduler_context, &fiber_context) == 0);
}

#endif
