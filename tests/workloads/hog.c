/* Touches and keeps a MiB after another in `hoard`, until it is killed. */
#include "burn.h"

static void *volatile kept;

static NAMED void hoard(void)
{
    kept = memset(malloc(1 << 20), 1, 1 << 20);
}

int main(void)
{
    for (;;) {
        hoard();
        usleep(5000);
    }
}
