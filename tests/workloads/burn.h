/* Helpers shared by the workloads. CPU is burnt against the thread's own CPU
 * clock and memory is held in fixed blocks, so the right profile is the same
 * on any machine, however fast or busy. */
#ifndef BURN_H
#define BURN_H

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* A function that must appear in a profile under exactly its own name. */
#if defined(__clang__)
#define NAMED __attribute__((noinline, unused))
#else
#define NAMED __attribute__((noipa, unused))
#endif

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Put after a call so that it is not turned into a jump. */
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")

#define MS INT64_C(1000000)

/* In nanoseconds. An emulator needs more. */
#ifndef SLOWEST_SPIN
#define SLOWEST_SPIN 4
#endif

/* Prints "FAIL: ..." and ends the process with status 1. */
__attribute__((noreturn, format(printf, 1, 2))) static inline void fail(const char *format, ...)
{
    char text[256];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    dprintf(STDOUT_FILENO, "FAIL: %s\n", text);
    exit(1);
}

#define CHECK(condition)                                                 \
    do {                                                                 \
        if (!(condition))                                                \
            fail("line %d: %s (errno %d)", __LINE__, #condition, errno); \
    } while (0)

static inline int64_t clock_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * 1000 * MS + now.tv_nsec;
}

/* Spends `ns` of this thread's CPU time inside the calling function. Reading
 * the clock is a system call, so each stretch between two readings is sized
 * to a fraction of the time left. */
__attribute__((always_inline)) static inline void burn(int64_t ns)
{
    const int64_t min_spins = 1 << 12, max_spins = 1 << 21;
    const int64_t end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + ns;
    uint64_t state = 1;

    for (int64_t left = ns; left > 0; left = end - clock_ns(CLOCK_THREAD_CPUTIME_ID)) {
        int64_t spins = left / SLOWEST_SPIN;

        if (spins < min_spins)
            spins = min_spins;
        if (spins > max_spins)
            spins = max_spins;
        while (spins-- > 0) {
            state = state * 5 + 1;
            __asm__ volatile("" : "+r"(state));
        }
    }
}

/* Allocates 1024 x 64 KiB = 64 MiB and never frees it. */
static NAMED void hold_memory(void)
{
    static char *volatile blocks[1024];

    for (size_t i = 0; i < COUNT(blocks); i++) {
        blocks[i] = malloc(64 * 1024);
        CHECK(blocks[i] != NULL);
        blocks[i][0] = 1;
    }
}

/* A `stack_size` of 0 means the default size. */
static inline pthread_t start_thread(void *(*body)(void *), void *arg, size_t stack_size)
{
    pthread_attr_t attr;
    pthread_t thread;
    int error = pthread_attr_init(&attr);

    if (!error && stack_size)
        error = pthread_attr_setstacksize(&attr, stack_size);
    if (!error)
        error = pthread_create(&thread, &attr, body, arg);
    if (error)
        fail("cannot start a thread: %s", strerror(error));
    pthread_attr_destroy(&attr);
    return thread;
}

static inline void join_threads(const pthread_t *threads, size_t count)
{
    for (size_t i = 0; i < count; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
}

struct mode {
    const char *name;
    void (*run)(void);
};

/* Returns the mode named by argv[1], or lists the modes and exits with 2. */
static inline const struct mode *pick_mode(int argc, char **argv, const struct mode *modes,
                                           size_t count)
{
    for (size_t i = 0; argc > 1 && i < count; i++)
        if (strcmp(argv[1], modes[i].name) == 0)
            return &modes[i];
    fprintf(stderr, "usage: %s MODE\nmodes:", argv[0]);
    for (size_t i = 0; i < count; i++)
        fprintf(stderr, " %s", modes[i].name);
    fputc('\n', stderr);
    exit(2);
}

#endif
