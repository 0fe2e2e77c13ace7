/* A thread takes no detour here: libc has no return from a signal handler to borrow. */
#include "arch/detour.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

const bool machine_has_detours = false;

uint64_t machine_descriptor_of(const struct stopped_thread *thread)
{
    return thread->saved[SAVED_THREAD_POINTER];
}

bool machine_read_vectors(pid_t tid, struct buffer *into)
{
    const size_t size = sizeof(struct user_fpsimd_struct);

    into->size = 0;

    struct iovec room = {buffer_reserve(into, size), size};

    if (ptrace(PTRACE_GETREGSET, tid, NT_PRFPREG, &room) == 0)
        into->size = room.iov_len;
    return into->size;
}

ssize_t machine_find_signal_return(const uint8_t *code, size_t size)
{
    (void)code;
    (void)size;
    return -1;
}

bool machine_is_in_plain_wait(const struct stopped_thread *thread)
{
    (void)thread;
    return false;
}

bool machine_begin_detour(pid_t tid, const struct stopped_thread *thread,
                          const struct detour *detour)
{
    (void)tid;
    (void)thread;
    (void)detour;
    errno = ENOSYS;
    return false;
}
