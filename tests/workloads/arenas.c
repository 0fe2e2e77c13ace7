/* arenas reset|destroy: 32 MiB go with an arena of jemalloc's, by a call by name or by number.
 * 16 MiB stay, in another arena and in one that jemalloc refuses to reset or to destroy. */
#include "burn.h"

#include <jemalloc/jemalloc.h>

static void *volatile kept;

static unsigned create_arena(void)
{
    unsigned arena;

    CHECK(mallctl("arenas.create", &arena, &(size_t){sizeof arena}, NULL, 0) == 0);
    return arena;
}

static NAMED void fill_doomed(unsigned arena)
{
    for (int i = 0; i < 32 << 10; i++)
        kept = mallocx(1024, MALLOCX_ARENA(arena) | MALLOCX_TCACHE_NONE);
}

static NAMED void fill_lasting(unsigned arena)
{
    kept = mallocx(8 << 20, MALLOCX_ARENA(arena) | MALLOCX_TCACHE_NONE);
    KEEP_FRAME();
}

int main(int argc, char **argv)
{
    unsigned doomed = create_arena(), lasting = create_arena();
    size_t path[3], length = 3;
    char name[32];

    CHECK(argc == 2);
    fill_lasting(0);
    fill_lasting(lasting);
    fill_doomed(doomed);
    CHECK(mallctl("arena.0.reset", NULL, NULL, NULL, 0) != 0);
    CHECK(mallctl("thread.arena", NULL, NULL, &lasting, sizeof lasting) == 0);
    snprintf(name, sizeof name, "arena.%u.destroy", lasting);
    CHECK(mallctl(name, NULL, NULL, NULL, 0) != 0);
    snprintf(name, sizeof name, "arena.%u.%s", doomed, argv[1]);
    if (strcmp(argv[1], "reset") == 0) {
        CHECK(mallctl(name, NULL, NULL, NULL, 0) == 0);
    } else {
        CHECK(mallctlnametomib(name, path, &length) == 0);
        CHECK(mallctlbymib(path, length, NULL, NULL, NULL, 0) == 0);
    }
    return 0;
}
