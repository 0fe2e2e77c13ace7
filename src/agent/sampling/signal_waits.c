/* Calls that wait for a signal, or under a signal mask of their own. If the program has a handler
 * for the timer's signal, that mask is for a while the one it believes in. If not, the signal is
 * kept blocked, since a hit left pending by a handler's mask would end the wait. */
#include "agent/agent.h"
#include "agent/loader/real.h"
#include "agent/sampling/timer.h"

static bool lets_timer_signal_in(const sigset_t *mask)
{
    return timer_signal_is_hidden() && mask && !timer_signal_is_in(mask) && thread_has_storage();
}

#define WAIT_UNDER(mask, call)                                \
    if (!lets_timer_signal_in(mask))                          \
        return call;                                          \
    const bool seemed_blocked = timer_signal_seems_blocked(); \
    sigset_t own = *(mask);                                   \
    if (!timer_signal_has_handler())                          \
        sigaddset(&own, TIMER_SIGNAL);                        \
    (mask) = &own;                                            \
    timer_signal_believe(false);                              \
    const int result = call;                                  \
    timer_signal_believe(seemed_blocked);                     \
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

/* These calls take a signal without the agent's handler. A hit could then neither tell that from a
 * dropped one, nor be kept from dropping one, so the thread's timer is off meanwhile. */
static bool may_take_timer_signal(const sigset_t *set)
{
    return timer_signal_is_hidden() && set && timer_signal_is_in(set) && thread_has_storage() &&
           !timer_signal_is_really_blocked() && !agent_is_borrowed();
}

static void end_wait(bool had_timer)
{
    KEEP_ERRNO();

    directed_signal_forget();
    if (had_timer && !timer_signal_is_really_blocked())
        timer_arm();
}

#define WAIT_FOR(set, call)                \
    if (!may_take_timer_signal(set))       \
        return call;                       \
    const bool had_timer = timer_disarm(); \
    directed_signal_recover(NULL);         \
    const int result = call;               \
    end_wait(had_timer);                   \
    return result

EXPORT int sigwait(const sigset_t *set, int *number)
{
    WAIT_FOR(set, REAL(sigwait)(set, number));
}

EXPORT int sigwaitinfo(const sigset_t *set, siginfo_t *info)
{
    WAIT_FOR(set, REAL(sigwaitinfo)(set, info));
}

EXPORT int sigtimedwait(const sigset_t *set, siginfo_t *info, const struct timespec *timeout)
{
    WAIT_FOR(set, REAL(sigtimedwait)(set, info, timeout));
}
