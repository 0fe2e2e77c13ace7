/* exits MODE: burns WORK_MS in before_exit, holds 64 MiB from hold_memory,
 * prints "ending by MODE" and ends that way. A right profile shows both
 * amounts in every mode. The right status is 7 for the voluntary exits, 0 for
 * pthread_exit and exec, and death by the matching signal for the rest. */
#define _GNU_SOURCE
#include "burn.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#ifndef WORK_MS
#define WORK_MS 500
#endif

enum { STATUS = 7 };

static NAMED void before_exit(void)
{
    burn(WORK_MS * MS);
}

static void by_return(void)
{
}
static void by_exit(void)
{
    exit(STATUS);
}
static void by_underscore_exit(void)
{
    _exit(STATUS);
}
static void by_syscall(void)
{
    syscall(SYS_exit_group, STATUS);
}
static void by_quick_exit(void)
{
    quick_exit(STATUS);
}
static void by_abort(void)
{
    abort();
}
static void by_sigterm(void)
{
    kill(getpid(), SIGTERM);
}
static void by_sigint(void)
{
    kill(getpid(), SIGINT);
}
static void by_sigkill(void)
{
    kill(getpid(), SIGKILL);
}
static void by_exec(void)
{
    execl("/bin/true", "true", (char *)NULL);
}

static void by_segv(void)
{
    volatile int *volatile nowhere = NULL;

    *nowhere = 1;
}

static NAMED void overflow(size_t depth)
{
    volatile char frame[1024];

    frame[0] = 1;
    if (depth < SIZE_MAX)
        overflow(depth + 1);
    (void)frame[0];
}

static void by_stack_overflow(void)
{
    const rlim_t cap = 8 << 20; /* An unlimited stack would eat all memory first. */
    struct rlimit limit;

    CHECK(getrlimit(RLIMIT_STACK, &limit) == 0);
    if (limit.rlim_cur > cap) {
        limit.rlim_cur = cap;
        CHECK(setrlimit(RLIMIT_STACK, &limit) == 0);
    }
    overflow(0);
}

static void *outlive_main(void *main_thread)
{
    join_threads(main_thread, 1);
    usleep(20000); /* Let the kernel finish taking the main thread down. */
    return NULL;
}

/* The process ends when its last thread returns, so a profiler's own
 * background thread would keep it alive for ever. */
static void by_pthread_exit(void)
{
    static pthread_t main_thread;

    main_thread = pthread_self();
    start_thread(outlive_main, &main_thread, 0);
    pthread_exit(NULL);
}

static void *call_exit(void *unused)
{
    (void)unused;
    exit(STATUS);
}

static void by_thread_exit(void)
{
    pthread_t worker = start_thread(call_exit, NULL, 0);

    join_threads(&worker, 1);
}

static const struct mode modes[] = {
    {"return", by_return},
    {"exit", by_exit},
    {"_exit", by_underscore_exit},
    {"syscall", by_syscall},
    {"quick_exit", by_quick_exit},
    {"abort", by_abort},
    {"segv", by_segv},
    {"stack_overflow", by_stack_overflow},
    {"sigterm", by_sigterm},
    {"sigint", by_sigint},
    {"sigkill", by_sigkill},
    {"pthread_exit", by_pthread_exit},
    {"exec", by_exec},
    {"thread_exit", by_thread_exit},
};

int main(int argc, char **argv)
{
    const struct mode *mode = pick_mode(argc, argv, modes, COUNT(modes));

    hold_memory();
    before_exit();
    dprintf(STDOUT_FILENO, "ending by %s\n", mode->name);
    mode->run();
    if (mode->run != by_return)
        fail("still alive after %s", mode->name);
    return STATUS;
}
