/* mlockall counts the shared memory against the program's limit. If that is what makes it fail, the
 * agent leaves the recording, since the program comes first. */
#include "agent/agent.h"
#include "agent/heap/heap.h"
#include "agent/real.h"
#include "agent/sampling/timer.h"

#include <sys/single_threaded.h>
#include <sys/syscall.h>

/* Only with no other thread can the memory be unmapped. More stacks exceed a small limit anyway. */
static bool withdraw(void)
{
    const struct link *link = agent_link();
    struct outgoing outgoing;
    KEEP_ERRNO();

    if (!link || !__libc_single_threaded || library_is_owner())
        return false;
    if (message_begin(MESSAGE_WITHDRAW, sizeof(struct message), 0, WAIT_IF_FULL, &outgoing))
        message_finish(&outgoing);
    timer_end_thread();
    heap_forget_slot();
    agent_leave();
    return syscall(SYS_munmap, link->header, shared_size(link->ring.cell_bits)) == 0;
}

EXPORT int mlockall(int flags)
{
    const int errno_before = errno, result = REAL(mlockall)(flags);

    if (result == 0 || errno != ENOMEM || !withdraw())
        return result;
    errno = errno_before;
    return real.mlockall(flags);
}
