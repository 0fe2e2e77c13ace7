/* Leaves a little of everything in its heap, has a thread wait in each of several ways, prints a
 * line, and waits for its input to end. */
#define _GNU_SOURCE
#include "burn.h"

#include <poll.h>

static pthread_mutex_t plain = PTHREAD_MUTEX_INITIALIZER, inheriting;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static void *volatile blocks[24], *volatile large;
static pthread_t threads[5];

/* Some are kept and some lost, and the freed ones go to the cache, the fast lists and the bins. */
static void use_heap(void)
{
    for (size_t i = 0; i < 24; i++)
        blocks[i] = malloc(i < 16 ? 24 : 150 * i);
    for (size_t i = 3; i < 23; i += i < 14 ? 1 : 2)
        free(blocks[i]);
    blocks[0] = NULL;
}

static void *wait_for(void *way)
{
    if (way == &plain)
        use_heap();
    if (way == &rwlock)
        pthread_rwlock_rdlock(way);
    else if (way == threads)
        pthread_join(threads[0], NULL);
    else if (way)
        pthread_mutex_lock(way);
    else
        poll(&(struct pollfd){0, POLLIN}, 1, -1);
    return NULL;
}

int main(void)
{
    void *const ways[] = {&plain, &inheriting, &rwlock, threads, NULL};
    pthread_mutexattr_t kind;

    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setprotocol(&kind, PTHREAD_PRIO_INHERIT);
    pthread_mutex_init(&inheriting, &kind);
    pthread_mutex_lock(&plain);
    pthread_mutex_lock(&inheriting);
    pthread_rwlock_wrlock(&rwlock);
    use_heap();
    large = malloc(140 << 10);
    for (size_t i = 0; i < 5; i++)
        threads[i] = start_thread(wait_for, ways[i], 128 << 10);
    CHECK(write(1, "\n", 1) == 1);
    return (int)read(0, &(char){0}, 1);
}
