/* few_blocks: keeps 8 blocks of 1 MiB in keep, and frees 100 of 1,000 bytes in churn. It is small
 * enough for profilers that unwind at every allocation. */
#include "burn.h"

static void *volatile blocks[8];

static NAMED void keep(void)
{
    for (int i = 0; i < 8; i++)
        blocks[i] = malloc(1 << 20);
}

static NAMED void churn(void)
{
    for (int i = 0; i < 100; i++) {
        blocks[0] = malloc(1000);
        free(blocks[0]);
    }
}

int main(void)
{
    churn();
    keep();
    return 0;
}
