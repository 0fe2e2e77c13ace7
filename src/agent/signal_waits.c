/* Calls that wait for a signal, or under a signal mask of their own. If the program has a handler
 * for the timer's signal, that mask is for a while the one it believes in. If not, the signal is
 * kept blocked, since a hit left pending by a handler's mask would end the wait. */
#include "agent/agent.h"
#include "agent/real.h"
#include "agent/timer.h"

static bool lets_timer_signal_in(const sigset_t *mask)
{
    return timer_signal_is_hidden() && mask && !sigismember(mask, TIMER_SIGNAL);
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

/* These take a signal without a call of the agent's handler. */
static bool may_take_timer_signal(const sigset_t *set)
{
    return timer_signal_is_hidden() && set && sigismember(set, TIMER_SIGNAL);
}

static int note_taken(int number)
{
    if (number == TIMER_SIGNAL)
        directed_signal_forget();
    return number;
}

EXPORT int sigwait(const sigset_t *set, int *number)
{
    if (!may_take_timer_signal(set))
        return REAL(sigwait)(set, number);

    const int error = real.sigwait(set, number);

    if (!error)
        note_taken(*number);
    return error;
}

EXPORT int sigwaitinfo(const sigset_t *set, siginfo_t *info)
{
    return may_take_timer_signal(set) ? note_taken(real.sigwaitinfo(set, info))
                                      : REAL(sigwaitinfo)(set, info);
}

EXPORT int sigtimedwait(const sigset_t *set, siginfo_t *info, const struct timespec *timeout)
{
    return may_take_timer_signal(set) ? note_taken(real.sigtimedwait(set, info, timeout))
                                      : REAL(sigtimedwait)(set, info, timeout);
}
