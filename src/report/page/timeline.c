/* The page's timeline: when each sample's value fell, the phases, and the levels of memory.
 *
 * A sample's buckets are stored as stretches of equal value, so a thread that sleeps throughout
 * costs a few bytes. If there are too many stretches, neighbouring buckets are joined. */
#include "analysis/collector.h"
#include "report/page/parts.h"

enum { MOST_STRETCHES = 600000, MOST_PHASES = 200000 };

struct stretch {
    uint32_t sample, first, length;
    int64_t value; /* in each of its buckets */
};

typedef ARRAY(struct stretch) stretch_list;

static void add_sample_stretches(uint32_t sample, int64_t *buckets, uint32_t from, uint32_t to,
                                 stretch_list *list)
{
    for (uint32_t bucket = from, end; bucket <= to; bucket = end) {
        for (end = bucket + 1; end <= to && buckets[end] == buckets[bucket];)
            buckets[end++] = 0;
        if (buckets[bucket] > 0)
            ARRAY_PUSH(*list, (struct stretch){sample, bucket, end - bucket, buckets[bucket]});
        buckets[bucket] = 0;
    }
}

static void find_stretches(const struct run *run, size_t kind, uint32_t joined, stretch_list *list)
{
    const struct timeline_entry *entries = run->timeline.entries[kind].items;
    const size_t count = run->timeline.entries[kind].count,
                 samples = run->profiles[kind] ? run->profiles[kind]->samples.count : 0;
    /* Each sample's entries, as a linked list of indexes plus one. */
    uint32_t *heads = xcalloc(samples, sizeof *heads), *links = xcalloc(count, sizeof *links);
    int64_t buckets[TIMELINE_BUCKETS] = {0};

    for (uint32_t i = 0; i < count; i++) {
        links[i] = heads[entries[i].sample];
        heads[entries[i].sample] = i + 1;
    }
    list->count = 0;
    for (uint32_t sample = 0; sample < samples; sample++) {
        uint32_t from = TIMELINE_BUCKETS, to = 0;

        for (uint32_t i = heads[sample]; i; i = links[i - 1]) {
            const uint32_t bucket = entries[i - 1].bucket / joined;

            buckets[bucket] += entries[i - 1].value;
            from = MIN(from, bucket);
            to = MAX(to, bucket);
        }
        add_sample_stretches(sample, buckets, from, to, list);
    }
    free(heads);
    free(links);
}

static void add_stretches(const stretch_list *list, struct buffer *tables)
{
    uint32_t previous = 0;

    buffer_add_varint(tables, list->count);
    ARRAY_EACH (stretch, *list) {
        buffer_add_varint(tables, stretch->sample - previous);
        previous = stretch->sample;
    }
    ARRAY_EACH (stretch, *list)
        buffer_add_varint(tables, stretch->first);
    ARRAY_EACH (stretch, *list)
        buffer_add_varint(tables, stretch->length);
    ARRAY_EACH (stretch, *list)
        buffer_add_varint(tables, (uint64_t)stretch->value);
}

/* Returns how many of the run's buckets make one of the page's. */
static uint32_t add_buckets(const struct run *run, struct buffer *tables)
{
    stretch_list lists[RUN_PROFILE_LIMIT] = {0};
    uint32_t joined = 0;

    for (size_t count = SIZE_MAX; count > MOST_STRETCHES && joined < TIMELINE_BUCKETS / 10;) {
        for (joined = MAX(2 * joined, 1); TIMELINE_BUCKETS % joined;)
            joined++;
        count = 0;
        for (size_t kind = 0; kind < RUN_PROFILE_LIMIT; kind++) {
            find_stretches(run, kind, joined, &lists[kind]);
            count += lists[kind].count;
        }
    }
    for (size_t kind = 0; kind < RUN_PROFILE_LIMIT; kind++) {
        if (run->profiles[kind])
            add_stretches(&lists[kind], tables);
        ARRAY_FREE(lists[kind]);
    }
    return joined;
}

/* Of too many phases, those are drawn that are in force at evenly spaced moments. */
static void add_phases(const struct run *run, struct intern_table *strings, struct buffer *tables)
{
    const int64_t grid = run->duration / MOST_PHASES + 1;
    struct buffer rows = {0};
    int64_t previous = run->start;
    size_t count = 0;

    ARRAY_EACH (phase, run->phases) {
        const int64_t start = MAX(phase->start, previous), end = MAX(phase->end, start);

        if (run->phases.count > MOST_PHASES && start / grid == end / grid)
            continue;
        buffer_add_varint(&rows, (uint64_t)(start - previous));
        buffer_add_varint(&rows, (uint64_t)(end - start));
        buffer_add_varint(&rows, intern_text(strings, phase->name));
        previous = end;
        count++;
    }
    buffer_add_varint(tables, count);
    buffer_add(tables, rows.bytes, rows.size);
    buffer_free(&rows);
}

static void add_series(struct json *json, const char *key, const int64_t *series)
{
    json_open_array(json, key);
    for (size_t i = 0; i < TIMELINE_BUCKETS; i++)
        json_integer(json, NULL, series[i]);
    json_close(json);
}

void page_add_timeline(const struct run *run, struct intern_table *strings, struct json *json,
                       struct buffer *tables)
{
    const uint32_t joined = add_buckets(run, tables);

    add_phases(run, strings, tables);
    json_open_object(json, "timeline");
    json_integer(json, "start", run->start);
    json_integer(json, "buckets", TIMELINE_BUCKETS / joined);
    json_integer(json, "bucketLength", run->timeline.bucket_length * joined);
    add_series(json, "heap", run->timeline.heap);
    add_series(json, "resident", run->timeline.resident);
    if (run->collections.count) {
        int64_t cpu[TIMELINE_BUCKETS] = {0};

        collector_cpu(run, cpu);
        json_open_object(json, "collector");
        add_series(json, "collections", run->timeline.collections);
        add_series(json, "pauses", run->timeline.pauses);
        add_series(json, "cpu", cpu);
        json_close(json);
    }
    json_close(json);
}
