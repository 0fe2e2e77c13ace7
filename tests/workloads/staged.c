/* staged [NAME]: three phases with known costs, for the page and the trace. Run it under `vigil
 * run`.
 *
 *   phase     thread    does
 *   load      main      200 ms in load, which allocates 48 MiB and keeps 16
 *   solve     main      400 ms in solve, below three levels of descend; label tenant=a
 *             worker    200 ms in assist; label tenant=b
 *   rest      main      sleeps 300 ms
 *
 * NAME becomes the name of the last phase, of the worker and of tenant b. */
#define _GNU_SOURCE
#define VIGIL_MARKERS_ONLY
#include "burn.h"

#include <vigil.h>

static void *volatile blocks[48];
static const char *given_name;

static NAMED void load(void)
{
    for (size_t i = 0; i < COUNT(blocks); i++)
        CHECK((blocks[i] = malloc(1 << 20)) != NULL);
    burn(200 * MS);
    for (size_t i = 16; i < COUNT(blocks); i++)
        free(blocks[i]);
}

static NAMED void solve(void)
{
    burn(400 * MS); /* the costly line */
}

static NAMED void descend(int levels)
{
    if (levels > 1)
        descend(levels - 1);
    else
        solve();
    KEEP_FRAME();
}

static NAMED void *assist(void *unused)
{
    char name[16];

    snprintf(name, sizeof name, "%s", given_name ? given_name : "worker");
    pthread_setname_np(pthread_self(), name);
    vigil_label("tenant", given_name ? given_name : "b");
    burn(200 * MS);
    return unused;
}

static NAMED void rest(void)
{
    CHECK(nanosleep(&(struct timespec){0, 300 * MS}, NULL) == 0);
}

int main(int argc, char **argv)
{
    given_name = argc > 1 ? argv[1] : NULL;
    vigil_phase("load");
    load();
    vigil_phase("solve");

    pthread_t worker = start_thread(assist, NULL, 0);

    vigil_label("tenant", "a");
    descend(3);
    vigil_label("tenant", NULL);
    join_threads(&worker, 1);
    vigil_phase(given_name ? given_name : "rest");
    rest();
    return 0;
}
