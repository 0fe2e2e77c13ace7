/* Work whose callers lie far from it: on another stack, or beyond very large frames. */
#include "burn.h"

#include <signal.h>

static void *volatile kept;

static NAMED void in_handler(void)
{
    kept = malloc(8 << 20);
    usleep(200000);
    burn(100 * MS);
}

static void handler(int number)
{
    (void)number;
    in_handler();
    KEEP_FRAME();
}

static NAMED void leaf(void)
{
    for (int i = 0; i < 100000; i++)
        KEEP_FRAME();
}

#define WITH_FRAME(name, size)     \
    static NAMED void name(void)   \
    {                              \
        volatile char frame[size]; \
                                   \
        frame[0] = 1;              \
        leaf();                    \
        frame[1] = frame[0];       \
    }

WITH_FRAME(large_a, 120000)
WITH_FRAME(large_b, 120000)
WITH_FRAME(huge, 1 << 20)

static NAMED void route_a(void)
{
    large_a();
    KEEP_FRAME();
}

static NAMED void route_b(void)
{
    large_b();
    huge();
    KEEP_FRAME();
}

int main(void)
{
    const stack_t stack = {malloc(1 << 16), 0, 1 << 16};
    const struct sigaction action = {.sa_handler = handler, .sa_flags = SA_ONSTACK};

    sigaltstack(&stack, NULL);
    sigaction(SIGUSR1, &action, NULL);
    raise(SIGUSR1);
    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < 600 * MS) {
        route_a();
        route_b();
    }
    return 0;
}
