/* What detours have in common on every processor. */
#include "arch/detour.h"

#include "base/array.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

/* The kernel's own results for a call that it may run again. */
enum { ERESTART_FIRST = 512, ERESTART_LAST = 516 };

bool machine_is_in_plain_wait(const struct stopped_thread *thread)
{
    const struct system_call_state *call = &thread->call;
    const struct wait_kind kind = machine_classify_wait(call->number, call->arguments);

    if (call->result != -EINTR && (-call->result < ERESTART_FIRST || -call->result > ERESTART_LAST))
        return false;
    /* libc's inner locks wait in the plain way, and conditions, semaphores and joins in this one.
     */
    if (call->number == SYS_futex)
        return (call->arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET;
    return (kind.state == STATE_SLEEP && !kind.is_restart) ||
           (kind.state == STATE_POLL && call->number != SYS_io_uring_enter) ||
           call->number == SYS_wait4 || call->number == SYS_waitid || call->number == SYS_read ||
           call->number == SYS_recvfrom || call->number == SYS_recvmsg ||
           call->number == SYS_accept || call->number == SYS_accept4;
}

/* Only ptrace's own way of writing makes the stack grow. */
uint64_t machine_push(pid_t tid, uint64_t sp, const void *bytes, size_t size, uint64_t alignment)
{
    const uint64_t address = (sp - size) & -alignment;

    for (size_t at = 0; sp && at < size; at += sizeof(uint64_t)) {
        uint64_t word = 0;

        memcpy(&word, (const char *)bytes + at, MIN(sizeof word, size - at));
        if (ptrace(PTRACE_POKEDATA, tid, address + at, word) != 0)
            return 0;
    }
    return sp ? address : 0;
}
