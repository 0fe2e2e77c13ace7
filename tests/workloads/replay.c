/* replay THREADS SECONDS: under `vigil run`, stands in for a machine on which so many threads are
 * busy. It takes two of its own timer samples from the ring, and sends them again in the name of
 * each sleeping thread, 250 times a second: three in `heavy` for each one in `light`. Prints how
 * many it sent, and for how many the ring had no room. */
#define _GNU_SOURCE
#include "burn.h"
#include "wire/messages.h"

enum { MOST_THREADS = 4096, DEPTH = 30, PERIOD = 4 * MS };

static struct ring ring;
static _Atomic uint32_t tids[MOST_THREADS];

static void *sleep_for_good(void *tid)
{
    *(_Atomic uint32_t *)tid = (uint32_t)gettid();
    pause();
    return NULL;
}

static struct shared_header *find_shared_memory(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    void *start = NULL;
    char line[512];

    while (maps && !start && fgets(line, sizeof line, maps))
        if (strstr(line, "memfd:vigil"))
            CHECK(sscanf(line, "%p", &start) == 1);
    CHECK(start != NULL);
    return start;
}

static NAMED void heavy(void)
{
    burn(40 * MS);
}

static NAMED void light(void)
{
    burn(40 * MS);
}

/* A stack of about 5 KiB. */
static NAMED void descend(int depth, void (*work)(void))
{
    volatile char room[128] = "";

    if (depth)
        descend(depth - 1, work);
    else
        work();
    room[0]++;
}

static size_t size_of(const struct stack_message *sample)
{
    return sizeof *sample + sample->head.tail;
}

/* The one nearest the middle of the work. The ring has not yet wrapped. */
static struct stack_message *sample_of(void (*work)(void))
{
    const int64_t began = clock_ns(CLOCK_MONOTONIC);
    const uint64_t first = ring.state->head;
    const struct stack_message *best = NULL;

    descend(DEPTH, work);

    const int64_t middle = (began + clock_ns(CLOCK_MONOTONIC)) / 2;

    for (uint64_t cell = first, end = ring.state->head; cell < end; cell++) {
        const struct stack_message *each = (const void *)(ring.data + cell * RING_CELL);

        if (each->head.type == MESSAGE_CPU && each->head.tid == (uint32_t)gettid() &&
            (!best || llabs(each->head.time - middle) < llabs(best->head.time - middle)))
            best = each;
    }
    CHECK(best != NULL);
    return memcpy(malloc(size_of(best)), best, size_of(best));
}

static bool send_again(struct stack_message *sample, uint32_t tid)
{
    struct ring_claim claim;
    void *room = ring_claim(&ring, size_of(sample), 0, &claim);

    if (!room)
        return false;
    sample->head.tid = tid;
    sample->head.time = clock_ns(CLOCK_MONOTONIC);
    sample->cpu.weight = PERIOD;
    memcpy(room, sample, size_of(sample));
    ring_commit(&claim);
    return true;
}

int main(int argc, char **argv)
{
    CHECK(argc == 3 && atoi(argv[1]) <= MOST_THREADS);

    struct shared_header *header = find_shared_memory();
    const int threads = atoi(argv[1]);
    long sent = 0, dropped = 0;

    ring = shared_ring(header, header->cell_bits);

    struct stack_message *const samples[] = {sample_of(light), sample_of(heavy)};

    for (int i = 0; i < threads; i++)
        for (start_thread(sleep_for_good, (void *)&tids[i], 0); !tids[i];)
            usleep(100);

    const int64_t start = clock_ns(CLOCK_MONOTONIC);

    for (int64_t round = 0; round < atoi(argv[2]) * (1000 * MS / PERIOD); round++) {
        const int64_t early = start + round * PERIOD - clock_ns(CLOCK_MONOTONIC);

        if (early > 0)
            usleep((useconds_t)(early / 1000));
        for (int i = 0; i < threads; i++, sent++)
            dropped += !send_again(samples[round % 4 != 0], tids[i]);
    }
    printf("%ld %ld\n", sent, dropped);
    return 0;
}
