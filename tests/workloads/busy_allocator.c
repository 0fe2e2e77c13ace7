/* busy_allocator [confined]: threads that allocate and check their blocks, registers and errno
 * until standard input ends. Then it prints "ok". */
#include "burn.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>

typedef double lanes __attribute__((vector_size(32)));

static _Atomic int is_over;

static NAMED void *allocate_busily(void *unused)
{
    uint32_t *blocks[512] = {0}, random = 1;
    lanes sums = {0};
    sigset_t mask;

    for (double rounds = 1; !is_over; rounds++) {
        uint32_t **block = &blocks[(random = random * 1664525 + 1013904223) >> 23];

        CHECK(!*block || **block == (uint32_t)(block - blocks));
        free(*block);
        *block = malloc(4 + (random >> 8 & 4095));
        **block = (uint32_t)(block - blocks);
        errno = EDOM;
        for (int i = 0; i < 8; i++) {
            sums += (lanes){1, 2, 3, 4};
            KEEP_FRAME();
        }
        CHECK(errno == EDOM && sums[0] == rounds * 8 && sums[3] == rounds * 32);
    }
    CHECK(pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0 && !sigismember(&mask, SIGTERM));
    return unused;
}

static void *wait_for_end(void *unused)
{
    char byte;

    CHECK(read(0, &byte, 1) == 0);
    is_over = 1;
    return unused;
}

int main(int argc, char **argv)
{
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);

    (void)argv;
    if (argc > 1)
        CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
              prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){1, &allow}) == 0);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);

    const pthread_t threads[] = {start_thread(wait_for_end, NULL, 0),
                                 start_thread(allocate_busily, NULL, 0)};

    puts("ready");
    fflush(stdout);
    allocate_busily(NULL);
    join_threads(threads, COUNT(threads));
    puts("ok");
    return 0;
}
