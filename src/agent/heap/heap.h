/* Heap sampling inside the program; docs/heap.md has the statistics. */
#ifndef VIGIL_AGENT_HEAP_HEAP_H
#define VIGIL_AGENT_HEAP_HEAP_H

#include "agent/agent.h"

#pragma GCC visibility push(hidden)

enum { HEAP_FILTER_SIZE = 1 << 20 };

/* For each class of addresses, how many sampled blocks are live. */
extern _Atomic uint8_t heap_filter[HEAP_FILTER_SIZE];
/* Its countdown is always 0, and nothing writes to it. */
extern struct thread_slot heap_idle_slot;

/* Neighbouring blocks have neighbouring entries, which keeps the filter in the cache. glibc's
 * blocks are at least 32 bytes apart. */
static inline _Atomic uint8_t *heap_filter_entry(const void *block)
{
    return &heap_filter[((uintptr_t)block >> 5) % HEAP_FILTER_SIZE];
}

/* The fast path of every allocation. If false, allocate and then call heap_allocated. */
static inline bool heap_count(size_t size)
{
    struct thread_slot *slot = this_thread.slot;

    if (!LIKELY(size < slot->countdown))
        return false;
    slot->countdown -= size;
    /* Or the compiler loads the countdown twice, or merges these into slower vector code. */
    __asm__("" : "+m"(slot->countdown), "+m"(slot->bytes));
    slot->bytes += size;
    __asm__("" : "+m"(slot->bytes), "+m"(slot->objects));
    slot->objects++;
    return true;
}

/* The fast path of every free. If true, call heap_releasing before the block is released. */
static inline bool heap_may_be_sampled(const void *block)
{
    return !LIKELY(*(const uint8_t *)heap_filter_entry(block) == 0);
}

static inline bool heap_is_on(void)
{
    const struct link *link = agent_link();

    return link && link->heap_on;
}

/* malloc.c: the agent's own, whichever comes first in the program. */
void *agent_malloc(size_t size);

/* sampler.c */
/* Returns `block`, which may be NULL. */
void *heap_allocated(void *block, size_t size);
/* True if the block was a sample. */
bool heap_releasing(void *block);
void heap_undo_release(void *block);
void heap_prepare(const struct link *link);
void heap_release_slot(void);
void heap_forget_slot(void);
enum allocator_sight heap_allocator_sight(void);

/* sampled_blocks.c: the exact set behind the filter */
bool sampled_blocks_add(const void *block);
bool sampled_blocks_remove(const void *block);

#pragma GCC visibility pop

#endif
