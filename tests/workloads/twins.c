/* Two functions with the same code, of which one runs, and an inlined one that is in two pieces. */
#include "burn.h"

static inline __attribute__((always_inline)) void inner(int rounds)
{
    if (__builtin_expect(rounds > 1000, 0))
        fail("%d rounds", rounds);
    burn(rounds * MS);
}

NAMED void never_called(int rounds)
{
    inner(rounds);
    KEEP_FRAME();
}

NAMED void really_hot(int rounds)
{
    inner(rounds);
    KEEP_FRAME();
}

int main(int argc, char **argv)
{
    (void)argv;
    (argc > 5 ? never_called : really_hot)(120 * argc);
    KEEP_FRAME();
    return 0;
}
