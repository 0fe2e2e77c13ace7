/* The heap inside the program: every block is counted in its thread's slot, or else sent as a
 * sample. docs/heap.md has the statistics. */
#ifndef VIGIL_AGENT_HEAP_HEAP_H
#define VIGIL_AGENT_HEAP_HEAP_H

#include "agent/agent.h"

#include <malloc.h>
#include <stdlib.h>

#pragma GCC visibility push(hidden)

enum { HEAP_FILTER_BITS = 20, HEAP_FILTER_SIZE = 1 << HEAP_FILTER_BITS };

/* For each class of addresses, how many sampled blocks are live. NULL's is never 0. */
extern _Atomic uint8_t heap_filter[HEAP_FILTER_SIZE];
/* It keeps every fast path closed, and nothing writes to it. */
extern struct thread_slot heap_idle_slot;

struct allocator {
    bool is_glibc, was_recorded;
    bool is_injected; /* Calls come only through the offset tables that the agent has rewritten. */
    bool has_own_arenas; /* which the program can reset, so that even exact blocks need the set */
    bool has_pools;      /* of a runtime, whose blocks are samples too but not the allocator's */
    _Atomic uint64_t arena_samples; /* that have been taken since there are own arenas */
    uintptr_t exit_function;
    size_t (*room_of)(void *block); /* NULL if it cannot tell */
    /* Allocated where no slot saw it, up to HEAP_UNMEASURED. Its frees are counted even so. */
    uint64_t uncounted;
};

extern struct allocator allocator;

/* Neighbouring blocks have neighbouring entries, which keeps the filter in the cache. glibc's
 * blocks are at least 32 bytes apart, and this divides by just under that in two instructions. */
static inline _Atomic uint8_t *heap_filter_entry(const void *block)
{
    return &heap_filter[(uint32_t)(uintptr_t)block * 139 >> (32 - HEAP_FILTER_BITS)];
}

/* glibc keeps it in the word before the block, with three flags. */
static inline size_t glibc_room_of(const void *block)
{
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Warray-bounds"
    return ((const volatile size_t *)block)[-1] & ~(size_t)7;
#pragma GCC diagnostic pop
}

static inline size_t room_of(void *block)
{
    return allocator.is_glibc  ? glibc_room_of(block)
           : allocator.room_of ? allocator.room_of(block)
                               : 0;
}

/* Or the compiler loads a counter twice, or merges neighbours into slower vector code. */
#define KEEP_APART(slot) __asm__("" : "+m"(*(slot)))

static inline void slot_count(struct thread_slot *slot, size_t size)
{
    KEEP_APART(slot);
    slot->countdown -= size;
    KEEP_APART(slot);
    slot->objects++;
}

static inline void slot_set_countdown(struct thread_slot *slot, uint64_t bytes, uint64_t countdown)
{
    slot->bytes_at_least = bytes;
    __atomic_store_n(&slot->countdown, countdown, __ATOMIC_RELEASE);
    __atomic_store_n(&slot->bytes_at_zero, bytes + countdown, __ATOMIC_RELEASE);
}

static inline void slot_gain(struct thread_slot *slot, size_t room)
{
    if (LIKELY((int64_t)(slot->below_high -= room) >= 0))
        return;
    KEEP_APART(slot);

    const uint64_t excess = -slot->below_high;

    slot->below_high = 0;
    KEEP_APART(slot);
    slot->high += excess;
    slot->objects_at_high = slot->objects - slot->departed;
}

static inline void slot_lose(struct thread_slot *slot, size_t room)
{
    slot->below_high += room;
    KEEP_APART(slot);
    slot->departed++;
}

static inline bool is_plainly_no_sample(const struct thread_slot *slot, const void *block)
{
    return LIKELY(*(const uint8_t *)heap_filter_entry(block) < slot->is_open);
}

static inline bool heap_is_on(void)
{
    const struct link *link = agent_link();

    return link && link->heap_on;
}

/* What a sample needs to be weighed in a forked child, and put back after a failed realloc. */
typedef uint16_t sample_note;
enum { NO_SAMPLE = 0 };

/* sampler.c */
void *heap_count_slowly(void *block, size_t size);
sample_note heap_release_slowly(void *block);
/* For a block that is live after all. */
void heap_undo_release(void *block, sample_note note);
/* For a runtime's own pool, which knows the room that each of its blocks takes. */
void heap_count_pooled(void *block, size_t size, size_t room, bool is_arena);
void heap_release_pooled(void *block, size_t room);
/* NULL if the process has allocated nothing, or there is no such slot left. */
struct thread_slot *heap_shared_slot(const struct link *link);
void heap_prepare(const struct link *link);
enum allocator_sight heap_allocator_sight(void);

/* Follows every allocation. Returns `block`, which may be NULL. */
static inline void *heap_count(void *block, size_t size)
{
    struct thread_slot *slot = this_thread.slot;

    if (!LIKELY(block && size < slot->countdown))
        return heap_count_slowly(block, size);
    slot_count(slot, size);
    slot_gain(slot, room_of(block));
    return block;
}

/* Comes before every free, since another thread may get the address before that returns. */
static inline sample_note heap_release(void *block)
{
    struct thread_slot *slot = this_thread.slot;

    if (!is_plainly_no_sample(slot, block))
        return allocator.was_recorded ? heap_release_slowly(block) : NO_SAMPLE;
    slot_lose(slot, room_of(block));
    return NO_SAMPLE;
}

/* Follows every resizing of a block that has been released. */
static inline void *heap_count_resized(void *block, sample_note note, void *resized, size_t size)
{
    if (!resized && size)
        heap_undo_release(block, note);
    return heap_count(resized, size);
}

/* malloc.c: the agent's own, whichever come first in the program. */
/* clang-format off */
#define MALLOC_FAMILY(X) \
    X(malloc) X(free) X(calloc) X(realloc) X(reallocarray) X(posix_memalign) X(aligned_alloc) \
    X(memalign) X(valloc) X(pvalloc)
/* clang-format on */
#define DECLARE_OWN(name) __typeof__(name) agent_##name;
MALLOC_FAMILY(DECLARE_OWN)

/* slots.c */
/* False if the thread has one already. */
bool heap_take_slot(const struct link *link, uint32_t image);
bool heap_has_slots(void);
bool heap_slot_is_shared(void);
void heap_release_slot(void);
void heap_forget_slot(void);
void heap_begin_image(void);
/* Tells the recorder the level. Unless it `is_needed`, a process with many threads often skips it.
 */
void heap_report(bool is_needed);
/* Before the process goes on in another shared memory. */
void heap_move(const struct link *link, struct shared_header *to);

/* leaving.c */
void heap_offer_scan(bool is_in_exit);

/* sampled_blocks.c: the exact set behind the filter */
bool sampled_blocks_add(const void *block, sample_note note);
sample_note sampled_blocks_remove(const void *block);
/* `visit` may remove the block. Those that other threads add or remove meanwhile may be missed. */
void sampled_blocks_visit(void (*visit)(void *block, const void *context), const void *context);

#pragma GCC visibility pop

#endif
