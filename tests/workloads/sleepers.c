/* sleepers COUNT: prints its pid once COUNT threads are asleep, and waits for a line. Then the last
 * of them burns BURN_MS in `woken`, a new one in `newborn`, and a child process in `in_child`. */
#include "burn.h"

#include <semaphore.h>
#include <sys/wait.h>

#ifndef BURN_MS
#define BURN_MS 300
#endif

static sem_t never, turn;

static NAMED void woken(void)
{
    burn(BURN_MS * MS);
}

static NAMED void *newborn(void *unused)
{
    burn(BURN_MS * MS);
    return unused;
}

static NAMED void in_child(void)
{
    burn(BURN_MS * MS);
}

static void *doze(void *semaphore)
{
    while (sem_wait(semaphore) != 0)
        continue;
    woken();
    return NULL;
}

int main(int argc, char **argv)
{
    CHECK(argc == 2 && sem_init(&never, 0, 0) == 0 && sem_init(&turn, 0, 0) == 0);
    for (int i = atoi(argv[1]); i > 1; i--)
        start_thread(doze, &never, 256 << 10);

    pthread_t thread = start_thread(doze, &turn, 0);

    printf("%d\n", getpid());
    fflush(stdout);
    getchar();
    sem_post(&turn);
    join_threads(&thread, 1);
    thread = start_thread(newborn, NULL, 0);
    join_threads(&thread, 1);
    if (fork() == 0)
        in_child();
    else
        wait(NULL);
    return 0;
}
