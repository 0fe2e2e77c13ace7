/* Forty threads whose names differ only in their ends. Number 30 burns 150 ms, and all sleep until
 * the main thread is done. That allocates 200,000 blocks of 100 bytes in the phase "churn", and
 * then burns 150 ms in code that is inlined into main. */
#define _GNU_SOURCE
#define VIGIL_MARKERS_ONLY
#include "burn.h"

#include <vigil.h>

enum { THREADS = 40, BUSY_THREAD = 30 };

static pthread_barrier_t done;
static void *volatile block;

static NAMED void toil(void)
{
    burn(150 * MS);
}

static NAMED void *serve(void *given)
{
    const int number = (int)(intptr_t)given;
    char name[24];

    snprintf(name, sizeof name, "WWWWWWWWWWWW-%02d", number);
    pthread_setname_np(pthread_self(), name);
    if (number == BUSY_THREAD)
        toil();
    pthread_barrier_wait(&done);
    return NULL;
}

static NAMED void churn(void)
{
    for (int i = 0; i < 200000; i++)
        free(block = malloc(100));
}

int main(void)
{
    pthread_t threads[THREADS];

    pthread_barrier_init(&done, NULL, THREADS + 1);
    for (intptr_t i = 0; i < THREADS; i++)
        threads[i] = start_thread(serve, (void *)i, 0);
    vigil_phase("churn");
    churn();
    vigil_phase("finish");
    burn(150 * MS);
    pthread_barrier_wait(&done);
    join_threads(threads, THREADS);
    return 0;
}
