/* The malloc family, in front of whichever allocator the program uses. */
#include "agent/heap/heap.h"
#include "agent/loader/real.h"

/* musl builds its other functions on malloc and aligned_alloc, where the block is counted. */
#define COUNTED(size, call) (agent.is_musl ? (call) : heap_count(call, size))

__attribute__((noinline)) static void *any_malloc(size_t size)
{
    return heap_count(REAL(malloc)(size), size);
}

/* This and free are what most programs pay for, so each instruction counts. */
void *agent_malloc(size_t size)
{
    struct thread_slot *slot = this_thread.glibc_slot;

    if (!LIKELY(size < slot->countdown))
        return any_malloc(size);
    slot_count(slot, size);

    void *block = real.malloc(size);

    if (LIKELY(block))
        slot_gain(slot, glibc_room_of(block));
    else
        slot->departed++;
    return block;
}

__attribute__((noinline)) static void any_free(void *block)
{
    heap_release(block);
    REAL(free)(block);
}

void agent_free(void *block)
{
    struct thread_slot *slot = this_thread.glibc_slot;

    if (!is_plainly_no_sample(slot, block)) {
        any_free(block);
        return;
    }
    slot_lose(slot, glibc_room_of(block));
    real.free(block);
}

void *agent_calloc(size_t count, size_t each)
{
    return COUNTED(count * each, REAL(calloc)(count, each));
}

void *agent_realloc(void *block, size_t size)
{
    const sample_note note = heap_release(block);

    return heap_count_resized(block, note, REAL(realloc)(block, size), size);
}

/* As in libc, it goes through whichever realloc comes first in the program. */
void *agent_reallocarray(void *block, size_t count, size_t each)
{
    size_t size;

    if (!__builtin_mul_overflow(count, each, &size))
        return realloc(block, size);
    errno = ENOMEM;
    return NULL;
}

int agent_posix_memalign(void **block, size_t alignment, size_t size)
{
    const int error = REAL(posix_memalign)(block, alignment, size);

    if (!error && !agent.is_musl)
        heap_count(*block, size);
    return error;
}

void *agent_aligned_alloc(size_t alignment, size_t size)
{
    return heap_count(REAL(aligned_alloc)(alignment, size), size);
}

void *agent_memalign(size_t alignment, size_t size)
{
    return COUNTED(size, REAL(memalign)(alignment, size));
}

void *agent_valloc(size_t size)
{
    return COUNTED(size, REAL(valloc)(size));
}

void *agent_pvalloc(size_t size)
{
    return COUNTED(size, REAL(pvalloc)(size));
}

#define DEFINE_EXPORT(name) EXPORT __typeof__(name)(name) __attribute__((alias("agent_" #name)));
MALLOC_FAMILY(DEFINE_EXPORT)
