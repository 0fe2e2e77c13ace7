/* The malloc family, in front of whichever allocator the program uses. */
#include "agent/heap/heap.h"
#include "agent/heap/operators.h"
#include "agent/loader/real.h"

#define SAMPLED(size, name, ...) \
    (heap_is_on() ? heap_allocated(real.name(__VA_ARGS__), size) : REAL(name)(__VA_ARGS__))

/* musl builds its other functions on malloc and aligned_alloc, where the block is counted. */
#define COUNTED(size, name, ...)                  \
    (agent.is_musl      ? REAL(name)(__VA_ARGS__) \
     : heap_count(size) ? real.name(__VA_ARGS__)  \
                        : SAMPLED(size, name, __VA_ARGS__))

__attribute__((noinline)) static void *slow_malloc(size_t size)
{
    return SAMPLED(size, malloc, size);
}

void *agent_malloc(size_t size)
{
    return heap_count(size) ? real.malloc(size) : slow_malloc(size);
}

EXPORT void *malloc(size_t size) __attribute__((alias("agent_malloc")));

__attribute__((noinline)) static void slow_free(void *block)
{
    heap_releasing(block);
    real.free(block);
}

EXPORT void free(void *block)
{
    if (heap_may_be_sampled(block))
        slow_free(block);
    else
        real.free(block);
}

EXPORT void *calloc(size_t count, size_t each)
{
    size_t size;

    if (__builtin_mul_overflow(count, each, &size))
        size = SIZE_MAX;
    return COUNTED(size, calloc, count, each);
}

static inline void *resize(void *block, size_t size)
{
    return heap_count(size) ? real.realloc(block, size) : SAMPLED(size, realloc, block, size);
}

/* The old block is given up first, since another thread may get its address before realloc returns.
 */
__attribute__((noinline)) static void *resize_sample(void *block, size_t size)
{
    const bool was_sampled = heap_releasing(block);
    void *resized = resize(block, size);

    if (!resized && size && was_sampled)
        heap_undo_release(block);
    return resized;
}

EXPORT void *realloc(void *block, size_t size)
{
    return heap_may_be_sampled(block) ? resize_sample(block, size) : resize(block, size);
}

/* As in libc, it goes through whichever realloc comes first in the program. */
EXPORT void *reallocarray(void *block, size_t count, size_t each)
{
    size_t size;

    if (!__builtin_mul_overflow(count, each, &size))
        return realloc(block, size);
    errno = ENOMEM;
    return NULL;
}

EXPORT int posix_memalign(void **block, size_t alignment, size_t size)
{
    const int error = REAL(posix_memalign)(block, alignment, size);

    if (!error && !agent.is_musl && !heap_count(size))
        heap_allocated(*block, size);
    return error;
}

/* jemalloc's aligned operator new comes back through here. */
EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
    if (is_counted_operator(__builtin_return_address(0)))
        return real.aligned_alloc(alignment, size);
    return heap_count(size) ? real.aligned_alloc(alignment, size)
                            : SAMPLED(size, aligned_alloc, alignment, size);
}

EXPORT void *memalign(size_t alignment, size_t size)
{
    return COUNTED(size, memalign, alignment, size);
}

EXPORT void *valloc(size_t size)
{
    return COUNTED(size, valloc, size);
}

EXPORT void *pvalloc(size_t size)
{
    return COUNTED(size, pvalloc, size);
}
