/* The program's own anonymous mappings: private pools, arenas and garbage-collected heaps. */
#include "agent/heap/heap.h"
#include "agent/loader/real.h"
#include "agent/python/python.h"
#include "agent/stack.h"

#include <stdarg.h>

/* A stack costs about as much as the call itself, so small mappings go without. */
enum { SMALLEST_REPORTED = 32 << 10 };

static _Atomic bool any_reported;

static void send_unmap(const void *address, size_t size)
{
    struct outgoing outgoing;
    struct release_message *message;
    if (!any_reported || !heap_is_on() || !thread_has_storage())
        return;

    KEEP_ERRNO();

    if (!(message = message_begin(MESSAGE_UNMAP, sizeof *message, 0, WAIT_IF_FULL, &outgoing)))
        return;
    message->address = (uintptr_t)address;
    message->size = size;
    message_finish(&outgoing);
}

static void send_map(const void *address, size_t size, const void *moved_from, size_t moved_size)
{
    KEEP_ERRNO();

    any_reported = true;
    stack_send_block(MESSAGE_MAP, address, size, (uintptr_t)moved_from, moved_size);
}

/* What the allocator maps is the heap, and is not counted twice. */
EXPORT void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    void *mapped = REAL(mmap)(address, size, protection, flags, fd, offset);

    if (mapped == MAP_FAILED || !heap_is_on() || is_allocator_code(__builtin_return_address(0)) ||
        !thread_has_storage() || python_is_mapping)
        return mapped;
    if ((flags & MAP_ANONYMOUS) && size >= SMALLEST_REPORTED)
        send_map(mapped, size, NULL, 0);
    else if ((flags & MAP_FIXED) && !(flags & MAP_ANONYMOUS))
        send_unmap(mapped, size);
    return mapped;
}

EXPORT void *mmap64(void *address, size_t size, int protection, int flags, int fd, off64_t offset)
    __attribute__((alias("mmap")));

EXPORT int munmap(void *address, size_t size)
{
    send_unmap(address, size);
    return REAL(munmap)(address, size);
}

EXPORT void *mremap(void *address, size_t old_size, size_t size, int flags, ...)
{
    va_list rest;

    va_start(rest, flags);

    void *wanted = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? va_arg(rest, void *) : NULL;

    va_end(rest);

    void *mapped = REAL(mremap)(address, old_size, size, flags, wanted);

    if (mapped != MAP_FAILED && any_reported && heap_is_on() && thread_has_storage())
        send_map(mapped, size, address, flags & MREMAP_DONTUNMAP ? 0 : old_size);
    return mapped;
}
