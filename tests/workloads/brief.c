/* brief [MILLISECONDS]: burns 40 ms, or that many, in brief_work. */
#include "burn.h"

static NAMED void brief_work(int64_t time)
{
    burn(time);
}

int main(int argc, char **argv)
{
    brief_work((argc > 1 ? strtol(argv[1], NULL, 10) : 40) * MS);
    KEEP_FRAME();
    return 0;
}
