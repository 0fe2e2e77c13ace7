/* Modes whose blocking calls must not be cut short. Each wait returns 0 when it timed out, else an
 * errno. */
#ifndef HOSTILE_WAITS_H
#define HOSTILE_WAITS_H

#include "stacks.h"
#include "work.h"

#include <poll.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>

enum { WAIT_MS = 5 };

static int quiet_epoll, quiet_sockets[2];
static sem_t quiet_semaphore;

static int wait_nanosleep(void)
{
    return nanosleep(&(struct timespec){0, WAIT_MS * MS}, NULL) < 0 ? errno : 0;
}

static int wait_poll(void)
{
    return poll(NULL, 0, WAIT_MS) < 0 ? errno : 0;
}

static int wait_epoll(void)
{
    struct epoll_event event;

    return epoll_wait(quiet_epoll, &event, 1, WAIT_MS) < 0 ? errno : 0;
}

static int wait_select(void)
{
    return select(0, NULL, NULL, NULL, &(struct timeval){0, WAIT_MS * 1000}) < 0 ? errno : 0;
}

static int wait_semaphore(void)
{
    int64_t end = clock_ns(CLOCK_REALTIME) + WAIT_MS * MS;
    struct timespec deadline = {end / (1000 * MS), end % (1000 * MS)};

    return sem_timedwait(&quiet_semaphore, &deadline) < 0 && errno != ETIMEDOUT ? errno : 0;
}

static int wait_recv(void)
{
    char byte;

    return recv(quiet_sockets[0], &byte, 1, 0) < 0 && errno != EAGAIN ? errno : 0;
}

/* The main thread waits, because signals sent to a process go there first. It
 * also does half the work, so that per-thread CPU timers fire on it too. */
static void mode_eintr(void)
{
    static const struct {
        const char *name;
        int (*call)(void);
        int64_t at_least;
    } waits[] = {
        {"nanosleep", wait_nanosleep, WAIT_MS * MS},
        {"poll", wait_poll, WAIT_MS * MS},
        {"epoll_wait", wait_epoll, WAIT_MS * MS},
        {"select", wait_select, WAIT_MS * MS},
        {"sem_timedwait", wait_semaphore, WAIT_MS * MS},
        {"recv", wait_recv, 0}, /* Counted in kernel ticks: may be early by itself. */
    };
    const int calls = 15 * COUNT(waits);
    const struct timeval timeout = {0, WAIT_MS * 1000};
    int disturbed = 0;

    CHECK((quiet_epoll = epoll_create1(EPOLL_CLOEXEC)) >= 0);
    CHECK(sem_init(&quiet_semaphore, 0, 0) == 0);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, quiet_sockets) == 0);
    CHECK(setsockopt(quiet_sockets[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0);
    hold_memory();

    pthread_t worker = start_thread(work_share, (void *)2, 0);
    for (int i = 0; i < calls; i++) {
        size_t which = i % COUNT(waits);

        /* In fifths of the mean: equal bursts would make a round take just two kernel ticks. */
        work(TOTAL / 2 / calls * (1 + i * 4 % 9) / 5);
        int64_t start = clock_ns(CLOCK_MONOTONIC);
        int error = waits[which].call();
        int64_t waited = clock_ns(CLOCK_MONOTONIC) - start;

        if (error || waited < waits[which].at_least) {
            fprintf(stderr, "%s: %s\n", waits[which].name, error ? strerror(error) : "woke early");
            disturbed++;
        }
    }
    join_threads(&worker, 1);
    if (disturbed)
        fail("%d of %d waits were cut short", disturbed, calls);
}

static atomic_bool churn_is_over;

static void *churn_threads(void *unused)
{
    mode_many_threads();
    churn_is_over = 1;
    return unused;
}

/* A signal for the whole process lands here when the thread that earned it is exiting. */
static void mode_eintr_churn(void)
{
    pthread_t churner = start_thread(churn_threads, NULL, 0);

    while (!churn_is_over)
        CHECK(wait_poll() == 0);
    join_threads(&churner, 1);
}

#endif
