/* everywhere [stay]: a thread on each CPU in turn burns 60 ms in `work_here`. Prints the count of
 * CPUs. With an argument, the threads only wait, and the main one burns there for good. */
#define _GNU_SOURCE
#include "burn.h"

#include <sched.h>
#include <semaphore.h>

static sem_t done;
static int stays;

static NAMED void work_here(void)
{
    burn(60 * MS);
}

static void *work(void *cpu)
{
    cpu_set_t only;

    CPU_ZERO(&only);
    CPU_SET((size_t)cpu, &only);
    CHECK(sched_setaffinity(0, sizeof only, &only) == 0);
    if (!stays)
        work_here();
    sem_post(&done);
    pause();
    return NULL;
}

int main(int argc, char **argv)
{
    const size_t cpus = (size_t)sysconf(_SC_NPROCESSORS_ONLN);

    stays = argc > 1 && argv[1];
    sem_init(&done, 0, 0);
    for (size_t cpu = 0; cpu < cpus; cpu++) {
        start_thread(work, (void *)cpu, 0);
        CHECK(sem_wait(&done) == 0);
    }
    printf("%zu\n", cpus);
    fflush(stdout);
    while (stays)
        work_here();
    return 0;
}
