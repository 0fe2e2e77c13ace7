/* The program's own anonymous mappings: private pools, arenas and garbage-collected heaps. */
#include "agent/heap/heap.h"
#include "agent/real.h"
#include "agent/stack.h"

#include <stdarg.h>
#include <sys/syscall.h>

/* A stack costs about as much as the call itself, so small mappings go without. */
enum { SMALLEST_REPORTED = 32 << 10 };

static _Atomic bool any_reported;

static void send_unmap(const void *address, size_t size)
{
    struct outgoing outgoing;
    struct release_message *message;
    KEEP_ERRNO();

    if (!any_reported || !heap_is_on() ||
        !(message = message_begin(MESSAGE_UNMAP, sizeof *message, 0, WAIT_IF_FULL, &outgoing)))
        return;
    message->address = (uintptr_t)address;
    message->size = size;
    message_finish(&outgoing);
}

static void send_map(const void *address, size_t size, const void *moved_from)
{
    KEEP_ERRNO();

    any_reported = true;
    stack_send_block(MESSAGE_MAP, address, size, (uintptr_t)moved_from);
}

/* What the allocator maps is the heap, and is not counted twice. It may call in before the real
 * functions are found, and looking for them could call it back. */
EXPORT void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    void *mapped = real.found ? real.mmap(address, size, protection, flags, fd, offset)
                              : (void *)syscall(SYS_mmap, address, size, (long)protection,
                                                (long)flags, (long)fd, offset);

    if (mapped == MAP_FAILED || !heap_is_on() || is_allocator_code(__builtin_return_address(0)))
        return mapped;
    if ((flags & MAP_ANONYMOUS) && size >= SMALLEST_REPORTED)
        send_map(mapped, size, NULL);
    else if ((flags & MAP_FIXED) && !(flags & MAP_ANONYMOUS))
        send_unmap(mapped, size);
    return mapped;
}

EXPORT void *mmap64(void *address, size_t size, int protection, int flags, int fd, off64_t offset)
    __attribute__((alias("mmap")));

EXPORT int munmap(void *address, size_t size)
{
    send_unmap(address, size);
    return real.found ? real.munmap(address, size) : (int)syscall(SYS_munmap, address, size);
}

EXPORT void *mremap(void *address, size_t old_size, size_t size, int flags, ...)
{
    va_list rest;

    va_start(rest, flags);

    void *wanted = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? va_arg(rest, void *) : NULL;

    va_end(rest);

    void *mapped = real.found
                       ? real.mremap(address, old_size, size, flags, wanted)
                       : (void *)syscall(SYS_mremap, address, old_size, size, (long)flags, wanted);

    if (mapped != MAP_FAILED && any_reported && heap_is_on())
        send_map(mapped, size, address);
    return mapped;
}
