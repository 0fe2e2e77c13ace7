/* levels MODE: heaps whose totals are known. Prints the peak, what is live at the end and what was
 * allocated, in bytes. Each mode first allocates enough to make the sampling as coarse as it gets.
 */
#include "burn.h"

#include <signal.h>
#include <sys/wait.h>
#include <vigil.h>

enum { KIB = 1024, MIB = 1024 * KIB, MOST_BLOCKS = 1 << 18 };

static void *volatile blocks[MOST_BLOCKS];
static size_t sizes[MOST_BLOCKS];
static size_t live, peak, allocated;

static NAMED void replace(size_t index, size_t size)
{
    free(blocks[index]);
    blocks[index] = size ? malloc(size) : NULL;
    live += size - sizes[index];
    allocated += sizes[index] = size;
    peak = live > peak ? live : peak;
}

static void coarsen(void)
{
    for (int i = 0; i < 30000; i++)
        replace(0, 16 * KIB);
    replace(0, 0);
}

static void turn_over(size_t count, size_t smallest, size_t spread, size_t rounds)
{
    uint32_t random = 1;

    for (size_t i = 0; i < count * rounds; i++) {
        random = random * 1664525 + 1013904223;
        replace(i % count, smallest + (random >> 8) % spread);
    }
}

static void mode_steady(void)
{
    turn_over(10240, 1100, 1, 100);
}

static void mode_small_blocks(void)
{
    turn_over(MOST_BLOCKS, 8, 120, 12);
}

/* Mostly no sample falls in it. */
static void mode_spike(void)
{
    for (size_t i = 0; i < 100; i++)
        replace(i, 1000);
    for (size_t i = 20; i < 100; i++)
        replace(i, 0);
}

static void *take_a_turn(void *unused)
{
    turn_over(4096, 2000, 1, 2);
    return unused;
}

/* Each frees what the one before allocated. */
static void mode_threads(void)
{
    for (int i = 0; i < 40; i++)
        join_threads((pthread_t[]){start_thread(take_a_turn, NULL, 0)}, 1);
}

static void mode_killed(void)
{
    turn_over(3000, 1000, 1, 1);
}

/* The child frees what it inherited, and then holds 16 MiB of its own. */
static void mode_fork(void)
{
    turn_over(2048, 1024, 1, 1);
    if (fork() == 0) {
        turn_over(16384, 1024, 1, 4);
        _exit(0);
    }
    wait(NULL);
}

static void mode_phases(void)
{
    vigil_phase("grow");
    turn_over(3000, 1000, 1, 3);
    vigil_phase("shrink");
    for (size_t i = 300; i < 3000; i++)
        replace(i, 0);
    vigil_phase("stay");
    turn_over(300, 1000, 1, 100);
    vigil_phase(NULL);
}

static const struct mode modes[] = {
    {"steady", mode_steady}, {"small_blocks", mode_small_blocks},
    {"spike", mode_spike},   {"threads", mode_threads},
    {"killed", mode_killed}, {"fork", mode_fork},
    {"phases", mode_phases},
};

int main(int argc, char **argv)
{
    const struct mode *mode = pick_mode(argc, argv, modes, COUNT(modes));

    setvbuf(stdout, NULL, _IONBF, 0);
    coarsen();
    mode->run();
    printf("%zu %zu %zu\n", peak, live, allocated);
    return mode->run == mode_killed ? raise(SIGKILL) : 0;
}
