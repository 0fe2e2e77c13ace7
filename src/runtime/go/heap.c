/* A bucket counts the sampled allocations and frees of one stack and size, in four sets: those that
 * the runtime has published, and three that it fills in turn, one for each collection. Their sum
 * is what has been allocated and not yet swept. The sets tell which of it a collection has seen. */
#include "runtime/go/profiles.h"

#include "base/duty.h"
#include "capture/tasks/markers.h"

#include <math.h>

enum { DEFAULT_RATE = 256 << 10, LARGEST_RATE = 0x7000000 /* The runtime goes no higher. */ };
enum { SETS = 4, MOST_LOTS = 16, DUTY = 150, MARKER_DUTY = 10 };

#define LARGEST_COUNT (UINT64_C(1) << 40)
#define LARGEST_ALLOWANCE (5 * MILLISECOND) /* of the recorder's CPU time, saved up */

/* Live samples of one bucket that were taken in one phase, at one rate. */
struct lot {
    int64_t phase;
    const char *phase_name;
    uint64_t rate;
    int64_t count, added, shown[2]; /* the last by whether they are pending */
};

struct counts {
    int64_t allocated, freed;
    int64_t fresh;   /* allocated since the last collection */
    int64_t pending; /* those, and the ones that it has yet to sweep */
};

struct go_tally {
    struct counts given, read;
    int64_t stack;
    uint64_t size;
    ARRAY(struct lot) lots; /* the oldest first */
};

static struct counts count(const struct go_heap *heap, const uint64_t *record)
{
    const size_t words = heap->go->layout->counters_size / 8;
    const uint64_t *fresh = record + (1 + (heap->cycle + 2) % 3) * words;
    const uint64_t *unswept = record + (1 + (heap->cycle + 1) % 3) * words;
    struct counts counts = {.fresh = (int64_t)(fresh[0] % LARGEST_COUNT)};

    for (size_t set = 0; set < SETS; set++) {
        counts.allocated += (int64_t)(record[set * words] % LARGEST_COUNT);
        counts.freed += (int64_t)(record[set * words + 1] % LARGEST_COUNT);
    }
    counts.pending = counts.fresh;
    if (!heap->is_swept && unswept[0] > unswept[1])
        counts.pending += (int64_t)((unswept[0] - unswept[1]) % LARGEST_COUNT);
    return counts;
}

/* A set that is being published can be read twice, or not at all. The lower of two readings has
 * nothing twice, and what it lacks comes with the next. */
static bool take_record(void *context, const struct go_bucket *bucket, const uint64_t *record,
                        bool is_first)
{
    struct go_heap *heap = context;
    struct go_tally *tally = ARRAY_AT(heap->tallies, bucket->number);
    struct counts counts = count(heap, record);

    if (!is_first) {
        counts.allocated =
            MAX(MIN(counts.allocated, tally->read.allocated), tally->given.allocated);
        counts.freed = MAX(MIN(counts.freed, tally->read.freed), tally->given.freed);
    }
    tally->read = counts;
    if (memcmp(&counts, &tally->given, sizeof counts) == 0)
        return false;
    tally->stack = bucket->stack;
    tally->size = bucket->size;
    if (!is_first)
        ARRAY_PUSH(heap->changed, bucket->number);
    return true;
}

static void allocate_up_to(struct go_heap *heap, struct go_tally *tally, int64_t allocated)
{
    const struct markers *markers = heap->capture->markers;
    const int64_t added = allocated - tally->given.allocated, phase = markers_phase_key(markers);
    struct lot *lot = NULL;

    if (added <= 0)
        return;
    ARRAY_EACH (each, tally->lots)
        if (each->phase == phase && each->rate == heap->rate &&
            (tally->lots.count >= MOST_LOTS || each == &tally->lots.items[tally->lots.count - 1]))
            lot = each;
    if (!lot) {
        ARRAY_PUSH(tally->lots, (struct lot){phase, markers_phase_name(markers), heap->rate});
        lot = &tally->lots.items[tally->lots.count - 1];
    }
    lot->count += added;
    lot->added += added;
    tally->given.allocated = allocated;
}

/* The runtime does not say which were freed, and the young are the likeliest. */
static void free_up_to(struct go_tally *tally, int64_t freed)
{
    for (size_t i = tally->lots.count; i-- > 0 && tally->given.freed < freed;) {
        const int64_t taken = MIN(tally->lots.items[i].count, freed - tally->given.freed);

        tally->lots.items[i].count -= taken;
        tally->given.freed += taken;
    }
}

/* Tells the accounts how the lots have changed. The newest `pending` samples are. */
static void show(struct go_heap *heap, struct go_tally *tally, int64_t pending)
{
    size_t kept = 0;

    for (size_t i = tally->lots.count; i-- > 0;) {
        struct lot *lot = &tally->lots.items[i];
        const int64_t its_pending = MIN(lot->count, pending);
        const int64_t live[2] = {lot->count - its_pending, its_pending};

        for (int is_pending = 0; is_pending < 2 && lot->rate; is_pending++)
            heap_adjust(heap->capture, heap->go->process,
                        &(struct heap_adjustment){
                            tally->stack, tally->size, lot->rate, lot->phase, lot->phase_name,
                            is_pending ? FATE_PENDING : FATE_SURVIVED, is_pending ? lot->added : 0,
                            live[is_pending] - lot->shown[is_pending]});
        memcpy(lot->shown, live, sizeof live);
        lot->added = 0;
        pending -= its_pending;
    }
    ARRAY_EACH (lot, tally->lots)
        if (lot->count)
            tally->lots.items[kept++] = *lot;
    tally->lots.count = kept;
}

/* The heap is highest just before a sweep, and that is seldom when it is read. It then held what
 * it did at the last reading, and all that has been allocated since but is not fresh. The fresh
 * part is an estimate, and is taken high, so that no peak is made up. */
static void show_height_before_sweep(struct go_heap *heap, const struct own_heap *totals,
                                     int64_t now)
{
    struct own_heap before = heap->totals;
    double fresh = 0;

    ARRAY_EACH (number, heap->changed) {
        struct go_tally *tally = &heap->tallies.items[*number];
        const int64_t earlier = tally->given.allocated;

        allocate_up_to(heap, tally, tally->read.allocated - tally->read.fresh);
        show(heap, tally, tally->given.pending + tally->given.allocated - earlier);
        fresh += (double)tally->read.fresh * (double)(tally->size + (heap->rate > 1) * heap->rate);
    }

    const double doubt = heap->rate > 1 ? (double)heap->rate : 0;
    const double since = (double)(totals->bytes - before.bytes);
    const double share = 1 - (fresh + 2 * sqrt(doubt * (fresh + doubt))) / fmax(since, 1);

    if (share <= 0)
        return;

    const int64_t objects = (int64_t)(share * (double)(totals->objects - before.objects));

    before.objects += objects;
    before.live_objects += objects;
    before.bytes += (int64_t)(share * since);
    before.live_bytes += (int64_t)(share * since);
    heap_measure_own(heap->capture, heap->go->process, &before, now);
}

static uint32_t read_cycle(const struct go_process *go)
{
    /* From 1.19 the lowest bit is a flag. */
    return (uint32_t)go_read_word(go, go->bias + go->layout->heap_cycle) >>
           (go->layout->release > 18);
}

static void read_all(struct go_heap *heap)
{
    struct go_process *go = heap->go;
    const int64_t now = clock_now();
    const uint32_t earlier_cycle = heap->cycle;
    const bool was_swept = heap->is_swept;
    struct own_heap totals;
    uint64_t joined;

    heap->cycle = read_cycle(go);
    heap->is_swept = go_is_swept(go);
    heap->changed.count = 0;
    if (!go_read_totals(go, &totals, &joined) ||
        !go_buckets_read(&heap->buckets, heap->capture, go, take_record, heap))
        return;
    /* A span that a cache gives back while it is read is missed. */
    totals.objects = MAX(totals.objects, heap->totals.objects);
    totals.bytes = MAX(totals.bytes, heap->totals.bytes);
    if (was_swept && heap->cycle == earlier_cycle + 1)
        show_height_before_sweep(heap, &totals, now);
    ARRAY_EACH (number, heap->changed) {
        struct go_tally *tally = &heap->tallies.items[*number];

        allocate_up_to(heap, tally, tally->read.allocated - tally->read.fresh);
        free_up_to(tally, tally->read.freed);
        allocate_up_to(heap, tally, tally->read.allocated);
        show(heap, tally, tally->read.pending);
        tally->given.fresh = tally->read.fresh;
        tally->given.pending = tally->read.pending;
    }
    heap_measure_own(heap->capture, go->process, &totals, now);
    markers_count_own_heap(
        heap->capture, go->process,
        (struct allocation_totals){(uint64_t)totals.objects + joined, (uint64_t)totals.bytes},
        false);
    heap->totals = totals;
    heap->readings++;
}

static bool begin(struct go_heap *heap)
{
    struct go_process *go = heap->go;

    if (!capture_wants(heap->capture, PROFILE_HEAP) || heap->capture->options.is_on_demand ||
        !go_has_started(go) || !go_release_is_known(go->layout->release))
        return false;
    if (!go->layout->has_heap || (!go_open_memory(go) && go->memory < 0))
        capture_warn_as(heap->capture, WARNING_NO_HEAP, "go heap",
                        "The Go heap of %s is not profiled, because %s.", go->process->name,
                        go->layout->has_heap
                            ? "its memory may not be read. That takes the same user and an "
                              "ancestor, or root"
                            : "its runtime is not laid out as that of its release");
    heap->buckets = (struct go_buckets){GO_HEAP_BUCKET, go->bias + go->layout->heap_buckets,
                                        SETS * go->layout->counters_size};
    return heap->is_on = go->layout->has_heap && go->memory > 0;
}

/* Programs set the rate too, at any time. Samples from before a 0 are from an earlier recording. */
static void read_and_steer(struct go_heap *heap)
{
    const uint64_t address = heap->go->bias + heap->go->layout->heap_rate;
    const uint64_t asked = (uint64_t)MIN(heap->capture->options.heap_rate, LARGEST_RATE);
    int64_t found;

    if (!go_read(heap->go, address, &found, sizeof found))
        return;

    const uint64_t wanted = asked ? asked : found ? (uint64_t)found : DEFAULT_RATE;

    heap->rate = found > 0 ? (uint64_t)MIN(found, LARGEST_RATE) : heap->rate;
    read_all(heap);
    if (wanted != (uint64_t)found) {
        go_set(heap->go, &heap->setting, address, (uint64_t)found, wanted);
        heap->rate = wanted;
    }
}

void go_heap_read(struct go_heap *heap, enum go_urgency urgency)
{
    const int64_t now = clock_now();
    int64_t *due = urgency == GO_FOR_MARKER ? &heap->due_for_marker : &heap->due;
    const int64_t parts = urgency == GO_FOR_MARKER ? MARKER_DUTY : DUTY;

    if ((urgency != GO_AT_ONCE && now < *due) || !(heap->is_on || begin(heap)))
        return;

    const size_t known = heap->buckets.all.count;
    const int64_t began = duty_begin();

    read_and_steer(heap);
    /* A bucket is found only once, so a rush of new ones must not put the next reading far off. */
    if (urgency != GO_AT_ONCE)
        *due = duty_due(MAX(*due, now - parts * LARGEST_ALLOWANCE), began,
                        heap->buckets.all.count > known + known / 16 ? MARKER_DUTY : parts);
}

void go_heap_close(struct go_heap *heap)
{
    go_put_back(heap->go, &heap->setting);
    ARRAY_EACH (tally, heap->tallies)
        ARRAY_FREE(tally->lots);
    ARRAY_FREE(heap->tallies);
    ARRAY_FREE(heap->changed);
    go_buckets_free(&heap->buckets);
}
