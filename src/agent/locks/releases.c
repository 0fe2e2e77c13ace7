/* Sends the stack of a thread that releases a lock, if the recorder has seen another wait for it
 * and has asked. Otherwise a release costs one look at a table, and taking a lock costs nothing.
 * No lock's memory is ever read or written here. */
#include "agent/locks/releases.h"

#include "agent/loader/real.h"
#include "agent/stack.h"

#include <linux/futex.h>

/* Returns the bits that it took. */
static uint64_t take_watch(uintptr_t futex)
{
    const struct link *link = agent_link();

    if (!link)
        return 0;

    const uint64_t key = watch_key(futex), own = watch_bit(*agent.image) | WATCHED_BY_ALL;
    _Atomic uint64_t *slot = watch_slot(&link->header->watches, key);
    uint64_t watch = *slot;
    const uint64_t rest = (watch & ~own) == key << WATCH_BITS ? 0 : watch & ~own;

    return watch >> WATCH_BITS == key && watch & own &&
                   atomic_compare_exchange_strong(slot, &watch, rest)
               ? watch & own
               : 0;
}

__attribute__((noinline)) void locks_send_release(const void *lock, uintptr_t futex,
                                                  enum woken kind)
{
    const uint64_t asked = take_watch(futex);
    struct machine_state state;
    struct outgoing outgoing;

    if (!asked || !thread_has_storage())
        return;

    KEEP_ERRNO();
    machine_state_here(&state);

    struct stack_message *message =
        stack_message_begin(MESSAGE_WAKE, &state, DROP_IF_FULL, &outgoing);

    if (!message)
        return;
    message->wake.lock = (uintptr_t)lock;
    message->wake.futex = futex;
    message->wake.kind = kind;
    message->wake.is_shared = asked & WATCHED_BY_ALL;
    stack_message_finish(message, &outgoing);
}

long locks_wake_watched(long number, long futex, long operation, long a, long b, long c, long d)
{
    const long command = operation & FUTEX_CMD_MASK;

    if (command == FUTEX_WAKE || command == FUTEX_WAKE_BITSET)
        locks_send_release((void *)futex, (uintptr_t)futex, WOKEN_FUTEX);
    return REAL(syscall)(number, futex, operation, a, b, c, d);
}

/* Where a lock has its futexes in one libc or another: a bit for each pair of words. */
enum {
    AT_START = 1,
    RWLOCK_FUTEXES = 1 << 1 | AT_START,
    CONDITION_FUTEXES = 1 << 5 | 1 << 4 | AT_START
};

__attribute__((always_inline)) static inline bool is_watched(const void *lock, unsigned places)
{
#pragma GCC unroll 8
    for (size_t i = 0; places >> i; i++)
        if (places >> i & 1 && futex_is_watched((uintptr_t)lock + i * sizeof(uint64_t)))
            return true;
    return false;
}

static void send_releases(const void *lock, unsigned places, enum woken kind)
{
    for (size_t i = 0; places >> i; i++)
        if (places >> i & 1)
            locks_send_release(lock, (uintptr_t)lock + i * sizeof(uint64_t), kind);
}

/* Both ways end in a jump, so that a sanitizer behind the agent sees the program's own call. */
#define RELEASE(wrapper, name, type, kind, places)                                    \
    __attribute__((noinline)) static int watched_##name(__typeof__(type) *lock)       \
    {                                                                                 \
        send_releases(lock, places, kind);                                            \
        return REAL(name)(lock);                                                      \
    }                                                                                 \
    EXPORT int wrapper(__typeof__(type) *lock)                                        \
    {                                                                                 \
        return LIKELY(real.name && !is_watched(lock, places)) ? real.name(lock)       \
                                                              : watched_##name(lock); \
    }

EXPORT __typeof__(pthread_cond_signal) versioned_signal, versioned_broadcast;

RELEASE(pthread_mutex_unlock, pthread_mutex_unlock, pthread_mutex_t, WOKEN_MUTEX, AT_START)
RELEASE(pthread_rwlock_unlock, pthread_rwlock_unlock, pthread_rwlock_t, WOKEN_RWLOCK,
        RWLOCK_FUTEXES)
RELEASE(sem_post, sem_post, sem_t, WOKEN_SEMAPHORE, AT_START)
RELEASE(versioned_signal, pthread_cond_signal, pthread_cond_t, WOKEN_CONDITION, CONDITION_FUTEXES)
RELEASE(versioned_broadcast, pthread_cond_broadcast, pthread_cond_t, WOKEN_CONDITION,
        CONDITION_FUTEXES)

/* A wait for a condition lets go of its mutex inside libc. Each of these ends in a jump too. */
static inline void release_to_wait(pthread_mutex_t *mutex)
{
    if (futex_is_watched((uintptr_t)mutex))
        locks_send_release(mutex, (uintptr_t)mutex, WOKEN_MUTEX);
}

EXPORT __typeof__(pthread_cond_wait) versioned_wait;
EXPORT __typeof__(pthread_cond_timedwait) versioned_timed_wait;
EXPORT int versioned_clock_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, clockid_t clock,
                                const struct timespec *limit);
EXPORT __typeof__(versioned_clock_wait) versioned_old_clock_wait
    __attribute__((alias("versioned_clock_wait")));

int versioned_wait(pthread_cond_t *condition, pthread_mutex_t *mutex)
{
    release_to_wait(mutex);
    return REAL(pthread_cond_wait)(condition, mutex);
}

int versioned_timed_wait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                         const struct timespec *limit)
{
    release_to_wait(mutex);
    return REAL(pthread_cond_timedwait)(condition, mutex, limit);
}

int versioned_clock_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, clockid_t clock,
                         const struct timespec *limit)
{
    release_to_wait(mutex);
    return REAL(pthread_cond_clockwait)(condition, mutex, clock, limit);
}

/* glibc's older conditions have another layout, and their callers must still reach them. */
__asm__(".symver versioned_signal, pthread_cond_signal@" CONDITIONS_GLIBC "\n"
        ".symver versioned_broadcast, pthread_cond_broadcast@" CONDITIONS_GLIBC "\n"
        ".symver versioned_wait, pthread_cond_wait@" CONDITIONS_GLIBC "\n"
        ".symver versioned_timed_wait, pthread_cond_timedwait@" CONDITIONS_GLIBC "\n"
        ".symver versioned_old_clock_wait, pthread_cond_clockwait@GLIBC_2.30\n"
        ".symver versioned_clock_wait, pthread_cond_clockwait@GLIBC_2.34");
