/* Keeps one block from each of 8,192 stacks, which are over 300 frames deep. */
#include "burn.h"

enum { LEVELS = 13, SHARED_DEPTH = 300 };

static void *volatile kept;

static NAMED void branch(int level)
{
    if (level == LEVELS) {
        kept = malloc(64);
        return;
    }
    branch(level + 1);
    KEEP_FRAME();
    branch(level + 1);
    KEEP_FRAME();
}

static NAMED void descend(int depth)
{
    if (depth)
        descend(depth - 1);
    else
        branch(0);
    KEEP_FRAME();
}

int main(void)
{
    descend(SHARED_DEPTH);
    return 0;
}
