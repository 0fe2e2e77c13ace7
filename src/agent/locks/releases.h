#ifndef VIGIL_AGENT_LOCKS_RELEASES_H
#define VIGIL_AGENT_LOCKS_RELEASES_H

#include "agent/agent.h"

#pragma GCC visibility push(hidden)

/* It can be true for another process's sake. */
static inline bool futex_is_watched(uintptr_t futex)
{
    const struct link *link = agent_link();
    const uint64_t key = watch_key(futex);

    return link &&
           atomic_load_explicit(watch_slot(&link->header->watches, key), memory_order_relaxed) >>
                   WATCH_BITS ==
               key;
}

/* Before the release. It is async-signal-safe, and touches no storage that the thread may lack. */
void locks_send_release(const void *lock, uintptr_t futex, enum woken kind);
/* Stands for syscall(), where that wakes a futex that is watched. */
long locks_wake_watched(long number, long futex, long operation, long a, long b, long c, long d);

#pragma GCC visibility pop

#endif
