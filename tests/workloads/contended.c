/* Prints the seconds that four threads take to get through work of which half is under one lock. */
#include "burn.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void spin(void)
{
    for (int i = 0; i < 5000; i++)
        KEEP_FRAME();
}

static void *work(void *unused)
{
    for (int i = 0; i < 40000; i++)
        spin(), pthread_mutex_lock(&lock), spin(), pthread_mutex_unlock(&lock);
    return unused;
}

int main(void)
{
    const int64_t began = clock_ns(CLOCK_MONOTONIC);
    pthread_t threads[4];

    for (size_t i = 0; i < COUNT(threads); i++)
        threads[i] = start_thread(work, NULL, 0);
    join_threads(threads, COUNT(threads));
    printf("%.4f\n", (double)(clock_ns(CLOCK_MONOTONIC) - began) / 1e9);
}
