/* faults: touches 30,000 new pages in touch_many and 10,000 in touch_few, the second in a child
 * process if there is an argument, and then sleeps 200 times in doze. */
#include "burn.h"

#include <sys/mman.h>
#include <sys/wait.h>

enum { PAGE = 4096, BATCH = 20 };

/* Slowly, so that a recorder on a busy machine keeps up. */
__attribute__((always_inline)) static inline void touch(size_t pages)
{
    for (; pages > 0; pages -= BATCH) {
        volatile char *memory = mmap(NULL, (size_t)BATCH * PAGE, PROT_READ | PROT_WRITE,
                                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        CHECK(memory != MAP_FAILED);
        for (size_t i = 0; i < BATCH; i++)
            memory[i * PAGE] = 1;
        munmap((void *)memory, (size_t)BATCH * PAGE);
        burn(MS / 2);
    }
}

static NAMED void touch_many(void)
{
    touch(30000);
}

static NAMED void touch_few(void)
{
    touch(10000);
}

static NAMED void doze(void)
{
    for (int i = 0; i < 200; i++)
        usleep(2500);
    KEEP_FRAME();
}

int main(int argc, char **argv)
{
    (void)argv;
    touch_many();
    if (argc == 1) {
        touch_few();
    } else if (fork() == 0) {
        touch_few();
        return 0;
    }
    wait(NULL);
    doze();
    return 0;
}
