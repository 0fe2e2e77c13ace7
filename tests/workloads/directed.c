/* directed MODE: sends SIGURG to single threads while they burn CPU, and prints how many arrived.
 * The kernel drops such a signal if one from a timer is pending on the thread. */
#define _GNU_SOURCE
#include "burn.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/signalfd.h>

static _Atomic int caught;
static _Atomic bool is_ready, is_sent, is_over;
static pthread_t target;
static pid_t target_id;

static void count_signal(int number)
{
    (void)number;
    caught++;
}

static void handle_with_all_blocked(int number, void (*handler)(int))
{
    struct sigaction action = {.sa_handler = handler};

    sigfillset(&action.sa_mask);
    CHECK(sigaction(number, &action, NULL) == 0);
}

static void burn_then_raise(int number)
{
    (void)number;
    burn(30 * MS);
    raise(SIGURG);
}

static void mode_raise(void)
{
    handle_with_all_blocked(SIGUSR1, burn_then_raise);
    raise(SIGUSR1);
    printf("%d at once, ", caught);
    burn(30 * MS);
}

static void burn_until_sent(int number)
{
    (void)number;
    burn(30 * MS);
    is_ready = true;
    while (!is_sent)
        sched_yield();
}

static void send_by_pthread_kill(void)
{
    CHECK(pthread_kill(target, SIGURG) == 0);
}

static void *kill_when_ready(void *by_id)
{
    while (!is_ready)
        usleep(1000);
    if (by_id)
        CHECK(tgkill(getpid(), target_id, SIGURG) == 0);
    else
        send_by_pthread_kill();
    is_sent = true;
    return NULL;
}

static void receive_behind_a_tick(void *by_id)
{
    const pthread_t sender = start_thread(kill_when_ready, by_id, 0);

    handle_with_all_blocked(SIGUSR1, burn_until_sent);
    raise(SIGUSR1);
    join_threads(&sender, 1);
    burn(30 * MS);
}

static void mode_pthread_kill(void)
{
    receive_behind_a_tick(NULL);
}

static void mode_tgkill(void)
{
    receive_behind_a_tick(&target_id);
}

static void *send_one_at_a_time(void *unused)
{
    int sent = 0;

    while (!is_over && caught == sent) {
        const int64_t deadline = clock_ns(CLOCK_MONOTONIC) + 10000 * MS;

        send_by_pthread_kill();
        for (sent++; caught < sent && clock_ns(CLOCK_MONOTONIC) < deadline;)
            sched_yield();
    }
    caught -= sent;
    return unused;
}

/* Prints the excess of arrivals over sendings. */
static void mode_stream(void)
{
    const pthread_t sender = start_thread(send_one_at_a_time, NULL, 0);

    burn(500 * MS);
    is_over = true;
    join_threads(&sender, 1);
}

static sigset_t only_urgent(void)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGURG);
    return set;
}

static void change_urgent(int how)
{
    const sigset_t set = only_urgent();

    CHECK(sigprocmask(how, &set, NULL) == 0);
}

static void mode_blocked(void)
{
    int sent = 0;

    for (const int64_t end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + 500 * MS;
         clock_ns(CLOCK_THREAD_CPUTIME_ID) < end; sent++) {
        change_urgent(SIG_BLOCK);
        raise(SIGURG);
        change_urgent(SIG_UNBLOCK);
    }
    caught -= sent;
}

static int take_by(int way)
{
    const sigset_t set = only_urgent();
    int number;

    if (way == 0)
        return sigwait(&set, &number) == 0 ? number : -1;
    return way == 1 ? sigwaitinfo(&set, NULL) : sigtimedwait(&set, NULL, &(struct timespec){10, 0});
}

static void *kill_at_each_request(void *requests)
{
    for (char byte; read(*(int *)requests, &byte, 1) == 1;)
        send_by_pthread_kill();
    return NULL;
}

/* A signal that a wait has taken must not come again. */
static void mode_waited(void)
{
    const int64_t end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + 500 * MS;
    int ends[2];

    CHECK(pipe(ends) == 0);

    const pthread_t sender = start_thread(kill_at_each_request, &ends[0], 0);

    for (int round = 0; clock_ns(CLOCK_THREAD_CPUTIME_ID) < end; round++) {
        change_urgent(SIG_BLOCK);
        CHECK(write(ends[1], "", 1) == 1 && take_by(round % 3) == SIGURG);
        change_urgent(SIG_UNBLOCK);
    }
    close(ends[1]);
    join_threads(&sender, 1);
    burn(30 * MS);
}

static void *kill_soon(void *unused)
{
    usleep(20000);
    send_by_pthread_kill();
    return unused;
}

static void mode_signalfd(void)
{
    const sigset_t set = only_urgent();
    const int fd = signalfd(-1, &set, 0);
    struct signalfd_siginfo info;

    change_urgent(SIG_BLOCK);

    const pthread_t sender = start_thread(kill_soon, NULL, 0);

    CHECK(read(fd, &info, sizeof info) == sizeof info);
    join_threads(&sender, 1);
    change_urgent(SIG_UNBLOCK);
    burn(30 * MS);
}

int old_pthread_kill(pthread_t thread, int number);
__asm__(".symver old_pthread_kill, pthread_kill@GLIBC_2.2.5");

static void *end_at_once(void *id)
{
    *(_Atomic pid_t *)id = gettid();
    return NULL;
}

/* Programs built for an older glibc find out in this way whether a thread has ended. */
static void mode_ended(void)
{
    _Atomic pid_t id = 0;
    const pthread_t thread = start_thread(end_at_once, &id, 0);

    while (!id || tgkill(getpid(), id, 0) == 0)
        usleep(1000);
    printf("old %d, new %d, ", old_pthread_kill(thread, 0) == ESRCH, pthread_kill(thread, SIGURG));
    join_threads(&thread, 1);
}

static const struct mode modes[] = {
    {"raise", mode_raise},     {"pthread_kill", mode_pthread_kill},
    {"tgkill", mode_tgkill},   {"stream", mode_stream},
    {"waited", mode_waited},   {"ended", mode_ended},
    {"blocked", mode_blocked}, {"signalfd", mode_signalfd},
};

int main(int argc, char **argv)
{
    target = pthread_self();
    target_id = gettid();
    signal(SIGURG, count_signal);
    pick_mode(argc, argv, modes, COUNT(modes))->run();
    printf("%d\n", caught);
    return 0;
}
