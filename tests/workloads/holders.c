/* holders MODE: waits whose true causes are known, and that a profiler could easily get wrong. */
#define _GNU_SOURCE
#include "burn.h"

#include <arpa/inet.h>
#include <poll.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

static pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER, queue = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t each_has_one;
static atomic_bool is_over;
static char **arguments;

static void run_threads(void *(*body)(void *), size_t count)
{
    pthread_t threads[8];

    for (size_t i = 0; i < count; i++)
        threads[i] = start_thread(body, (void *)i, 0);
    join_threads(threads, count);
}

static NAMED void spend(int64_t time)
{
    burn(time);
}

/* It jumps to the unlock, and so is off the stack by then. */
static NAMED void hold_long(void)
{
    pthread_mutex_lock(&ledger), spend(MS * 3 / 2), pthread_mutex_unlock(&ledger);
}

static NAMED void hold_briefly(void)
{
    pthread_mutex_lock(&ledger), burn(MS / 2), pthread_mutex_unlock(&ledger);
    KEEP_FRAME();
}

static NAMED void work_outside(void)
{
    burn(MS);
}

static void *join_convoy(void *unused)
{
    for (int i = 0; i < 300; i++)
        hold_long(), work_outside(), hold_briefly();
    return unused;
}

/* The holders run, and hold for less than a sampling period. */
static void convoy(void)
{
    run_threads(join_convoy, 4);
}

static NAMED void *wait_for_work(void *unused)
{
    for (pthread_mutex_lock(&queue); !is_over;)
        pthread_cond_wait(&has_work, &queue);
    pthread_mutex_unlock(&queue);
    return unused;
}

static NAMED void *write_entry(void *unused)
{
    pthread_mutex_lock(&ledger), usleep(300000), pthread_mutex_unlock(&ledger);
    KEEP_FRAME();
    return unused;
}

static NAMED void *hand_out_work(void *unused)
{
    for (int i = 0; i < 6; i++)
        usleep(100000), pthread_cond_signal(&has_work);
    pthread_mutex_lock(&queue), is_over = 1, pthread_mutex_unlock(&queue);
    pthread_cond_broadcast(&has_work);
    KEEP_FRAME();
    return unused;
}

/* One thread waits 300 ms for a lock, while the main one joins eight that wait for work. */
static void pool(void)
{
    pthread_t others[] = {start_thread(write_entry, NULL, 0), start_thread(write_entry, NULL, 0),
                          start_thread(hand_out_work, NULL, 0)};

    run_threads(wait_for_work, 8);
    join_threads(others, COUNT(others));
}

static sem_t turn;

static NAMED void *take_turns(void *unused)
{
    for (int i = 0; i < 4; i++)
        sem_wait(&turn), usleep(40000), sem_post(&turn), usleep(2000);
    return unused;
}

static void semaphore(void)
{
    sem_init(&turn, 0, 1);
    run_threads(take_turns, 3);
}

static NAMED void answer_slowly(int fd)
{
    usleep(400000);
    CHECK(write(fd, "x", 1) == 1);
    KEEP_FRAME();
}

static NAMED void stand_by(void)
{
    usleep(600000);
    KEEP_FRAME();
}

/* Both children hold the other end, but only one answers. */
static void ask(int near, int far)
{
    if (fork() == 0)
        close(near), answer_slowly(far), _exit(0);
    if (fork() == 0)
        close(near), stand_by(), _exit(0);
    close(far);
    CHECK(read(near, &(char){0}, 1) == 1);
}

static void sockets(void)
{
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    const int listener = socket(AF_INET, SOCK_STREAM, 0), near = socket(AF_INET, SOCK_STREAM, 0);
    int pair[2];

    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    ask(pair[0], pair[1]);
    CHECK(bind(listener, (void *)&address, sizeof address) == 0 && listen(listener, 1) == 0);
    CHECK(getsockname(listener, (void *)&address, &(socklen_t){sizeof address}) == 0);
    CHECK(connect(near, (void *)&address, sizeof address) == 0);
    ask(near, accept(listener, NULL, NULL));
    while (wait(NULL) > 0)
        continue;
}

static void *lock_both(void *is_reversed)
{
    struct timespec limit;

    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec += 1;
    pthread_mutex_lock(is_reversed ? &queue : &ledger);
    pthread_barrier_wait(&each_has_one);
    if (is_reversed) {
        CHECK(pthread_mutex_timedlock(&ledger, &limit) == ETIMEDOUT);
        pthread_mutex_unlock(&queue);
    } else {
        pthread_mutex_lock(&queue);
    }
    return NULL;
}

/* A cycle that a time limit ends. */
static void timed_cycle(void)
{
    run_threads(lock_both, 2);
}

static void *lock_crosswise(void *is_reversed)
{
    pthread_mutex_lock(is_reversed ? &queue : &ledger);
    pthread_barrier_wait(&each_has_one);
    pthread_mutex_lock(is_reversed ? &ledger : &queue);
    pthread_mutex_unlock(is_reversed ? &ledger : &queue);
    return NULL;
}

/* A cycle that a third thread breaks, as glibc allows. */
static void broken_cycle(void)
{
    pthread_t threads[] = {start_thread(lock_crosswise, NULL, 0),
                           start_thread(lock_crosswise, (void *)1, 0)};

    usleep(600000);
    pthread_mutex_unlock(&queue);
    join_threads(threads, 1);
}

static NAMED void relock(void)
{
    alarm(1), pthread_mutex_lock(&ledger), pthread_mutex_lock(&ledger);
    KEEP_FRAME();
}

static void hang(void)
{
    alarm(60), run_threads(lock_crosswise, 2);
}

static NAMED void *share(void *index)
{
    burn((index ? 50 : 250) * MS);
    return NULL;
}

static void uneven(void)
{
    run_threads(share, 3);
}

static NAMED void *stand_ready(void *bell)
{
    CHECK(poll(&(struct pollfd){*(int *)bell, POLLIN}, 1, -1) == 1);
    usleep(100000);
    return NULL;
}

/* The main thread does the work, and then dismisses and joins a helper that has only waited. */
static void dismissal(void)
{
    int bell = eventfd(0, 0);
    const pthread_t helper = start_thread(stand_ready, &bell, 0);

    spend(600 * MS);
    CHECK(eventfd_write(bell, 1) == 0);
    join_threads(&helper, 1);
}

static void title(void)
{
    const size_t room = strlen(arguments[0]) + strlen(arguments[1]) + 1;

    for (int i = 0; i < 30; i++) {
        strncpy(arguments[0], i < 10 ? "pool: ann idle" : "pool: ann SELECT", room);
        usleep(20000);
    }
}

int main(int argc, char **argv)
{
    static const struct mode modes[] = {
        {"convoy", convoy},   {"pool", pool},           {"semaphore", semaphore},
        {"sockets", sockets}, {"timed", timed_cycle},   {"broken", broken_cycle},
        {"relock", relock},   {"hang", hang},           {"uneven", uneven},
        {"title", title},     {"dismissal", dismissal},
    };

    arguments = argv;
    pthread_barrier_init(&each_has_one, NULL, 2);
    pick_mode(argc, argv, modes, COUNT(modes))->run();
    return 0;
}
