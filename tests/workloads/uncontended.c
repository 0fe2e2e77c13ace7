/* Prints the nanoseconds of CPU time that a lock and unlock take, with nobody else waiting. */
#include "burn.h"

enum { PAIRS = 1000000, ROUNDS = 30 };

static void *idle(void *unused)
{
    pause();
    return unused;
}

int main(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    int64_t best = INT64_MAX;

    start_thread(idle, NULL, 0); /* With one thread, glibc leaves out the atomic instructions. */
    for (int round = 0; round < ROUNDS; round++) {
        const int64_t began = clock_ns(CLOCK_THREAD_CPUTIME_ID);

        for (int i = 0; i < PAIRS; i++)
            pthread_mutex_lock(&lock), pthread_mutex_unlock(&lock);

        const int64_t taken = clock_ns(CLOCK_THREAD_CPUTIME_ID) - began;

        best = taken < best ? taken : best;
    }
    printf("%.3f\n", (double)best / PAIRS);
}
