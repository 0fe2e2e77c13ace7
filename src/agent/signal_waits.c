/* Calls that wait under a signal mask of their own. For that time it is the mask that the program
 * believes in. They end in a jump unless the timer's signal seems blocked. */
#include "agent/agent.h"
#include "agent/real.h"
#include "agent/timer.h"

static bool unblocks_timer_signal(const sigset_t *mask)
{
    return timer_signal_seems_blocked() && mask && !sigismember(mask, TIMER_SIGNAL);
}

#define WAIT_UNDER(mask, call)        \
    if (!unblocks_timer_signal(mask)) \
        return call;                  \
    timer_signal_believe(false);      \
    const int result = call;          \
    timer_signal_believe(true);       \
    return result

EXPORT int sigsuspend(const sigset_t *mask)
{
    WAIT_UNDER(mask, REAL(sigsuspend)(mask));
}

EXPORT int ppoll(struct pollfd *fds, nfds_t count, const struct timespec *timeout,
                 const sigset_t *mask)
{
    WAIT_UNDER(mask, REAL(ppoll)(fds, count, timeout, mask));
}

EXPORT int pselect(int count, fd_set *readable, fd_set *writable, fd_set *urgent,
                   const struct timespec *timeout, const sigset_t *mask)
{
    WAIT_UNDER(mask, REAL(pselect)(count, readable, writable, urgent, timeout, mask));
}

EXPORT int epoll_pwait(int fd, struct epoll_event *events, int count, int timeout,
                       const sigset_t *mask)
{
    WAIT_UNDER(mask, REAL(epoll_pwait)(fd, events, count, timeout, mask));
}
