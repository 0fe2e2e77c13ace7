/* Modes that take over signals. */
#ifndef HOSTILE_SIGNALS_H
#define HOSTILE_SIGNALS_H

#include "work.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/time.h>

static volatile sig_atomic_t own_ticks;

static void count_tick(int signo)
{
    (void)signo;
    own_ticks++;
}

/* What ITIMER_PROF counts: whole scheduler ticks, which on a busy machine fall far short of the
 * CPU time. libc has no name for this clock. */
static int profiling_clock_ms(void)
{
    const clockid_t own_profiling_clock = -8;
    struct timespec now;

    CHECK(clock_gettime(own_profiling_clock, &now) == 0);
    return (int)(now.tv_sec * 1000 + now.tv_nsec / MS);
}

static void mode_own_sigprof(void)
{
    const int period_ms = 20;
    const struct timeval period = {0, period_ms * 1000};
    struct sigaction action = {.sa_handler = count_tick, .sa_flags = SA_RESTART};

    hold_memory();
    CHECK(sigaction(SIGPROF, &action, NULL) == 0);
    CHECK(setitimer(ITIMER_PROF, &(struct itimerval){period, period}, NULL) == 0);

    const int began = profiling_clock_ms();

    work(TOTAL);

    const int expected = (profiling_clock_ms() - began) / period_ms;

    CHECK(setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL) == 0);
    if (abs(own_ticks - expected) > 2)
        fail("%d SIGPROF ticks, expected about %d", (int)own_ticks, expected);
    CHECK(sigaction(SIGPROF, NULL, &action) == 0 && action.sa_handler == count_tick);
}

/* Threads started afterwards inherit the mask. */
static sigset_t block_every_signal(void)
{
    sigset_t all;

    sigfillset(&all);
    CHECK(pthread_sigmask(SIG_SETMASK, &all, NULL) == 0);
    return all;
}

static void *work_half_blocked(void *unused)
{
    sigset_t all, mask;

    work(TOTAL / 2);
    sigfillset(&all);
    CHECK(pthread_sigmask(SIG_SETMASK, NULL, &mask) == 0);
    for (int signo = 1; signo < NSIG; signo++)
        if (signo != SIGKILL && signo != SIGSTOP && sigismember(&all, signo) == 1 &&
            !sigismember(&mask, signo))
            fail("signal %d is no longer blocked", signo);
    return unused;
}

static void mode_block_all(void)
{
    block_every_signal();
    hold_memory();
    pthread_t worker = start_thread(work_half_blocked, NULL, 0);
    work_half_blocked(NULL);
    join_threads(&worker, 1);
}

static void check_default_dispositions(void)
{
    struct sigaction action;

    for (int signo = 1; signo < NSIG; signo++)
        if (sigaction(signo, NULL, &action) == 0 && action.sa_handler != SIG_DFL)
            fail("signal %d is %s", signo, action.sa_handler == SIG_IGN ? "ignored" : "caught");
}

static void mode_reset_handlers(void)
{
    for (int signo = 1; signo < NSIG; signo++)
        signal(signo, SIG_DFL); /* Fails, harmlessly, for the reserved ones. */
    hold_and_work();
    check_default_dispositions();
}

/* Goes behind libc's back, as some language runtimes do. */
static void mode_raw_reset(void)
{
    const uint64_t default_action[4] = {0};

    for (int signo = 1; signo < NSIG; signo++)
        syscall(SYS_rt_sigaction, signo, default_action, NULL, sizeof(uint64_t));
    hold_and_work();
}

static void *receive_by_sigwait(void *set)
{
    int signo;

    CHECK(sigwait(set, &signo) == 0);
    if (signo != SIGUSR1)
        fail("sigwait got signal %d (%s)", signo, strsignal(signo));
    return NULL;
}

static void *receive_by_signalfd(void *set)
{
    struct signalfd_siginfo info;
    int fd = signalfd(-1, set, SFD_CLOEXEC);

    CHECK(fd >= 0);
    CHECK(read(fd, &info, sizeof info) == sizeof info);
    if (info.ssi_signo != SIGUSR1)
        fail("signalfd got signal %u (%s)", info.ssi_signo, strsignal(info.ssi_signo));
    close(fd);
    return NULL;
}

static void mode_sigwait(void)
{
    void *(*const receivers[])(void *) = {receive_by_sigwait, receive_by_signalfd};
    sigset_t all = block_every_signal();

    hold_memory();
    for (size_t i = 0; i < COUNT(receivers); i++) {
        pthread_t receiver = start_thread(receivers[i], &all, 0);

        work(TOTAL / COUNT(receivers));
        CHECK(pthread_kill(receiver, SIGUSR1) == 0);
        join_threads(&receiver, 1);
    }
}

#endif
