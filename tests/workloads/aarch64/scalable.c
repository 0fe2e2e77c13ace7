/* For AArch64: allocates, and checks a scalable vector and a predicate, which no system call leaves
 * whole, until there is a SIGUSR1. Then it prints "ok". */
#include "../burn.h"

#include <signal.h>

static volatile sig_atomic_t is_over;

static void end(int signal)
{
    is_over = signal;
}

static NAMED void allocate_busily(void)
{
    uint64_t sum, lanes;

    free(memset(malloc(100000), 1, 1));
    __asm__ volatile("ptrue p1.d; dup z1.d, #3; mov %0, #65536\n"
                     "0: subs %0, %0, #1; b.ne 0b\n"
                     "uaddv d1, p1, z1.d; fmov %0, d1; cntd %1"
                     : "=&r"(sum), "=r"(lanes)
                     :
                     : "p1", "z1", "cc");
    CHECK(lanes > 2 && sum == 3 * lanes);
}

int main(void)
{
    signal(SIGUSR1, end);
    while (!is_over)
        allocate_busily();
    puts("ok");
    return 0;
}
