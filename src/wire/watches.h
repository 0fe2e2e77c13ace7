/* The futexes on which the recorder has seen a thread wait, and of whose next wake it wants the
 * stack. A watch holds the address of the pair of words, and a bit for the processes that it is
 * meant for, since those of one parent have their locks at the same addresses. */
#ifndef VIGIL_WIRE_WATCHES_H
#define VIGIL_WIRE_WATCHES_H

#include <stdatomic.h>
#include <stdint.h>

enum { WATCH_COUNT = 2048, WATCH_BITS = 16, WATCHED_BY_ALL = 1 << (WATCH_BITS - 1) };

enum woken { WOKEN_FUTEX, WOKEN_MUTEX, WOKEN_RWLOCK, WOKEN_CONDITION, WOKEN_SEMAPHORE };

struct watches {
    _Atomic uint64_t slots[WATCH_COUNT];
};

static inline uint64_t watch_key(uint64_t futex)
{
    return futex / sizeof(uint64_t);
}

static inline _Atomic uint64_t *watch_slot(struct watches *watches, uint64_t key)
{
    return &watches->slots[(key ^ key / WATCH_COUNT) % WATCH_COUNT];
}

static inline uint64_t watch_bit(uint32_t image)
{
    return UINT64_C(1) << image % (WATCH_BITS - 1);
}

#endif
