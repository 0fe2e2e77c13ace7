/* What runtime.ReadMemStats would say, without stopping the world. */
#include "runtime/go/profiles.h"

enum { GENERATIONS = 3, SPAN_CLASSES = 2 * GO_SIZE_CLASSES, MOST_PROCESSORS = 1024 };

#define LARGEST_TOTAL (UINT64_C(1) << 55)

/* The end of a heapStatsDelta. */
struct statistics {
    uint64_t joined;
    struct flow {
        uint64_t large_bytes, large_objects, small_objects[GO_SIZE_CLASSES];
    } allocated, freed;
};

struct sum {
    uint64_t objects, bytes;
};

static void add_flow(struct sum *sum, const struct flow *flow, const uint16_t *sizes)
{
    sum->objects += flow->large_objects;
    sum->bytes += flow->large_bytes;
    for (size_t i = 0; i < GO_SIZE_CLASSES; i++) {
        sum->objects += flow->small_objects[i];
        sum->bytes += flow->small_objects[i] * sizes[i];
    }
}

static bool read_statistics(const struct go_process *go, struct sum *allocated, struct sum *freed,
                            uint64_t *joined)
{
    const struct go_layout *layout = go->layout;
    uint8_t bytes[GENERATIONS * (sizeof(struct statistics) + GO_LARGEST_STATISTICS_HEAD)];
    struct statistics each;

    *allocated = *freed = (struct sum){0};
    *joined = 0;
    if (!go_read(go, go->bias + layout->statistics, bytes, GENERATIONS * layout->statistics_size))
        return false;
    for (size_t i = 1; i <= GENERATIONS; i++) {
        memcpy(&each, bytes + i * layout->statistics_size - sizeof each, sizeof each);
        add_flow(allocated, &each.allocated, layout->class_sizes);
        add_flow(freed, &each.freed, layout->class_sizes);
        *joined += each.joined;
    }
    return true;
}

/* The statistics hear of a span's objects only when a processor's cache gives the span back. */
static void add_cache(struct go_process *go, uint64_t cache, struct sum *allocated)
{
    const struct go_layout *layout = go->layout;
    uint64_t spans[SPAN_CLASSES];
    size_t count = 0;

    if (!cache || !go_read(go, cache + layout->cached_spans, spans, sizeof spans))
        return;

    const uint64_t empty = spans[0]; /* That class is for large objects, which are not cached. */

    for (size_t i = 1; i < SPAN_CLASSES; i++)
        if (spans[i] != empty)
            spans[count++] = spans[i];

    const struct bytes all = {go_read_many(go, spans, count, GO_SPAN_SIZE), count * GO_SPAN_SIZE};

    for (size_t at = 0; all.data && at < all.size; at += GO_SPAN_SIZE) {
        const uint64_t objects = (uint64_t)(uint16_t)bytes_u32(all, at + layout->span_used) -
                                 (uint16_t)bytes_u32(all, at + layout->span_counted);

        allocated->objects += objects;
        allocated->bytes += objects * (uint16_t)bytes_u32(all, at + layout->span_object_size);
    }
}

static void add_caches(struct go_process *go, struct sum *allocated)
{
    uint64_t slice[2], processors[MOST_PROCESSORS];

    if (!go_read(go, go->bias + go->layout->processors, slice, sizeof slice) ||
        slice[1] > MOST_PROCESSORS || !go_read(go, slice[0], processors, slice[1] * 8))
        return;
    for (size_t i = 0; i < slice[1]; i++)
        add_cache(go, go_read_word(go, processors[i] + go->layout->cache), allocated);
}

bool go_read_totals(struct go_process *go, struct own_heap *totals, uint64_t *joined)
{
    enum { MOST_TRIES = 3 };
    struct sum allocated, freed, with_caches = {0};

    /* A span that goes back meanwhile would count twice or not at all, and so would a generation
     * that runtime/metrics is merging. A program that never pauses gets the lower figure. */
    if (!read_statistics(go, &allocated, &freed, joined))
        return false;
    for (int i = 0; i < MOST_TRIES; i++) {
        const struct sum before = allocated, freed_before = freed;

        with_caches = allocated;
        if (go->layout->has_caches)
            add_caches(go, &with_caches);
        if (!read_statistics(go, &allocated, &freed, joined))
            return false;
        if (allocated.bytes >= before.bytes &&
            allocated.bytes - before.bytes <= before.bytes / 64 &&
            freed.bytes >= freed_before.bytes) {
            freed = freed_before;
            break;
        }
    }
    if (with_caches.bytes >= LARGEST_TOTAL || with_caches.objects >= LARGEST_TOTAL / OBJECT_SCALE)
        return false;
    *totals =
        (struct own_heap){(int64_t)with_caches.objects, (int64_t)with_caches.bytes,
                          (int64_t)(with_caches.objects - MIN(freed.objects, with_caches.objects)),
                          (int64_t)(with_caches.bytes - MIN(freed.bytes, with_caches.bytes))};
    return true;
}

bool go_is_swept(const struct go_process *go)
{
    /* No span is left, and no sweeper at work. */
    return !go->layout->sweep_state ||
           (uint32_t)go_read_word(go, go->bias + go->layout->sweep_state) == 1U << 31;
}

void go_collections_read(struct go_collections *collections, struct capture *capture,
                         struct go_process *go)
{
    struct {
        uint64_t lengths[GO_PAUSES], ends[GO_PAUSES]; /* The second are Unix times. */
        uint32_t count;
    } pauses;
    const size_t size = 2 * sizeof pauses.ends;

    if (!go_open_memory(go) || !go->layout->pauses ||
        !go_read(go, go->bias + go->layout->pauses + size, &pauses.count, sizeof pauses.count) ||
        pauses.count <= collections->recorded ||
        !go_read(go, go->bias + go->layout->pauses, &pauses, size))
        return;

    const int64_t now = clock_now(), unix_now = clock_read(CLOCK_REALTIME);

    for (uint32_t i = MAX(collections->recorded, pauses.count - MIN(pauses.count, GO_PAUSES));
         i < pauses.count; i++) {
        const uint64_t age = (uint64_t)unix_now - pauses.ends[i % GO_PAUSES];
        const uint64_t length = pauses.lengths[i % GO_PAUSES];

        if (age <= (uint64_t)(now - capture->origin) && length < LARGEST_TOTAL) {
            go->process->has_records = true;
            capture_add(capture,
                        (struct record){RECORD_COLLECTION, now - (int64_t)age,
                                        .collection = {go->process->record.id, (int64_t)length}});
        }
    }
    collections->recorded = pauses.count;
}
