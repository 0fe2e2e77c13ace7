/* causes MODE: `victim` waits 600 ms because of `cause_long`, then 200 ms because of `cause_short`.
 * Meanwhile `bystander` sleeps in a thread of its own, and is to blame for nothing.
 * In MODE deadlock, `left` and `right` each want the other's mutex, until SIGALRM ends the process.
 */
#define _GNU_SOURCE
#include "burn.h"

#include <semaphore.h>
#include <sys/wait.h>

#ifndef SHORT_MS
#define SHORT_MS 200
#endif

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER,
                       index_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t cache_lock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t filled = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t each_has_one;
static sem_t taken;
static int channel[2], items;
static void (*before)(void), (*after)(void);

static void nothing(void)
{
}
static void lock(void)
{
    pthread_mutex_lock(&table_lock);
}
static void unlock(void)
{
    pthread_mutex_unlock(&table_lock);
}
static void write_lock(void)
{
    pthread_rwlock_wrlock(&cache_lock);
}
static void release(void)
{
    pthread_rwlock_unlock(&cache_lock);
}
static void read_lock(void)
{
    pthread_rwlock_rdlock(&cache_lock), release();
}
static void pass_lock(void)
{
    lock(), unlock();
}
static void send_byte(void)
{
    CHECK(write(channel[1], "x", 1) == 1);
}
static void get_byte(void)
{
    CHECK(read(channel[0], &(char){0}, 1) == 1);
}
static void put_item(void)
{
    lock(), items++, pthread_cond_signal(&filled), unlock();
}

static void get_item(void)
{
    for (lock(); !items;)
        pthread_cond_wait(&filled, &table_lock);
    items--;
    unlock();
}

static NAMED void *cause_long(void *unused)
{
    before(), sem_post(&taken), usleep(3000 * SHORT_MS), after();
    KEEP_FRAME();
    return unused;
}

static NAMED void *cause_short(void *unused)
{
    before(), sem_post(&taken), usleep(1000 * SHORT_MS), after();
    KEEP_FRAME();
    return unused;
}

static NAMED void *bystander(void *unused)
{
    pause();
    KEEP_FRAME();
    return unused;
}

static NAMED void victim(void (*wait_for_it)(void), int in_child)
{
    void *(*const causes[])(void *) = {cause_long, cause_short};

    for (size_t i = 0; i < COUNT(causes); i++) {
        if (in_child) {
            if (fork() == 0)
                causes[i](NULL), _exit(0);
            wait_for_it();
            CHECK(wait(NULL) > 0);
        } else {
            pthread_t thread = start_thread(causes[i], NULL, 0);

            sem_wait(&taken);
            wait_for_it();
            join_threads(&thread, 1);
        }
    }
}

static NAMED void *left(void *unused)
{
    lock(), pthread_barrier_wait(&each_has_one), pthread_mutex_lock(&index_lock);
    KEEP_FRAME();
    return unused;
}

static NAMED void right(void)
{
    pthread_mutex_lock(&index_lock), pthread_barrier_wait(&each_has_one), lock();
    KEEP_FRAME();
}

static void by_mutex(void)
{
    before = lock, after = unlock, victim(pass_lock, 0);
}
static void by_rwlock(void)
{
    before = write_lock, after = release, victim(read_lock, 0);
}
static void by_condition(void)
{
    after = put_item, victim(get_item, 0);
}
static void by_join(void)
{
    victim(nothing, 0);
}
static void by_pipe(void)
{
    after = send_byte, victim(get_byte, 1);
}
static void by_child(void)
{
    victim(nothing, 1);
}
static void deadlock(void)
{
    pthread_barrier_init(&each_has_one, NULL, 2);
    alarm(2), start_thread(left, NULL, 0), right();
}

int main(int argc, char **argv)
{
    static const struct mode modes[] = {
        {"mutex", by_mutex}, {"rwlock", by_rwlock}, {"condition", by_condition}, {"join", by_join},
        {"pipe", by_pipe},   {"child", by_child},   {"deadlock", deadlock},
    };
    const struct mode *mode = pick_mode(argc, argv, modes, COUNT(modes));

    before = after = nothing;
    CHECK(pipe(channel) == 0 && sem_init(&taken, 0, 0) == 0);
    start_thread(bystander, NULL, 0);
    mode->run();
    return 0;
}
