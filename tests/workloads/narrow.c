/* narrow: burns 200 ms and prints "ok". It needs no kernel headers, so that it builds with -m32. */
#include <stdio.h>
#include <time.h>

int main(void)
{
    while (clock() < CLOCKS_PER_SEC / 5)
        for (volatile int i = 0; i < 100000; i++)
            continue;
    return puts("ok") < 0;
}
