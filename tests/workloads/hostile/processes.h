/* Modes that fork and exec. */
#ifndef HOSTILE_PROCESSES_H
#define HOSTILE_PROCESSES_H

#include "signals.h"
#include "work.h"

#include <signal.h>
#include <spawn.h>
#include <sys/time.h>
#include <sys/wait.h>

#define AFTER_EXEC "--after-exec"

static void continue_in_child(void)
{
    pid_t child = fork();

    CHECK(child >= 0);
    if (child > 0)
        _exit(0);
}

/* The first process exits at once: read standard output to its end for "ok". */
static void mode_daemon(void)
{
    continue_in_child();
    CHECK(setsid() >= 0);
    continue_in_child();
    hold_and_work();
}

static char *const true_argv[] = {"/bin/true", NULL};

static int wait_for(pid_t child)
{
    int status;

    CHECK(child > 0);
    CHECK(waitpid(child, &status, 0) == child);
    return status;
}

static int child_by_fork(void)
{
    pid_t child = fork();

    if (child == 0) {
        churn_memory(4096);
        exit(0);
    }
    return wait_for(child);
}

static int child_by_vfork(void)
{
    pid_t child = vfork();

    if (child == 0) {
        execv(true_argv[0], true_argv);
        _exit(127);
    }
    return wait_for(child);
}

static int child_by_spawn(void)
{
    pid_t child;

    CHECK(posix_spawn(&child, true_argv[0], NULL, NULL, true_argv, environ) == 0);
    return wait_for(child);
}

static int child_by_system(void)
{
    return system(":");
}

struct launcher {
    const char *name;
    int (*run_child)(void);
};

static void *launch_children(void *arg)
{
    const struct launcher *launcher = arg;

    for (int i = 0; i < 25; i++) {
        int status = launcher->run_child();

        if (status != 0)
            fail("%s child ended with wait status %#x", launcher->name, status);
        churn_memory(4096);
    }
    return NULL;
}

static void mode_fork_storm(void)
{
    static struct launcher launchers[] = {
        {"fork", child_by_fork},
        {"vfork", child_by_vfork},
        {"posix_spawn", child_by_spawn},
        {"system", child_by_system},
    };
    pthread_t threads[COUNT(launchers)];

    for (size_t i = 0; i < COUNT(threads); i++)
        threads[i] = start_thread(launch_children, &launchers[i], 0);
    hold_and_work();
    join_threads(threads, COUNT(threads));
    if (waitpid(-1, NULL, WNOHANG) != -1 || errno != ECHILD)
        fail("found a child that this program did not start");
}

/* Half the work is done before the exec and half after. There is no fork,
 * because interval timers survive an exec but not a fork. The caller must
 * start this mode with no signal blocked or ignored. */
static void mode_exec_child(void)
{
    hold_memory();
    work(TOTAL / 2);
    execve("/proc/self/exe", (char *[]){"hostile", AFTER_EXEC, NULL}, (char *[]){NULL});
    fail("execve: %s", strerror(errno));
}

static void after_exec(void)
{
    const int timers[] = {ITIMER_REAL, ITIMER_VIRTUAL, ITIMER_PROF};
    struct itimerval timer;
    sigset_t mask;

    work(TOTAL / 2);
    for (size_t i = 0; i < COUNT(timers); i++) {
        CHECK(getitimer(timers[i], &timer) == 0);
        if (timerisset(&timer.it_value) || timerisset(&timer.it_interval))
            fail("inherited interval timer %d", timers[i]);
    }
    CHECK(sigprocmask(SIG_SETMASK, NULL, &mask) == 0);
    for (int signo = 1; signo < NSIG; signo++)
        if (sigismember(&mask, signo) == 1)
            fail("signal %d is blocked", signo);
    check_default_dispositions();
}

#endif
