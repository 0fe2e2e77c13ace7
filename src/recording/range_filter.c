/* Samples outside the range are dropped, and waits are clipped to it. State (the heap, resident
 * memory, the phase) is gathered until the range begins, and then comes out at once. Processes and
 * threads are held back until something in the range names them. */
#include "recording/range_filter.h"

#include "base/arena.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/map.h"

#include <math.h>

/* Waits and GPU operations are written some time after they began. */
#define LONGEST_DELAY (3 * SECOND)
/* Keeps sums of untrusted amounts from overflowing. */
#define LARGEST (INT64_C(1) << 60)

struct held {
    struct record definition;
    int64_t owner; /* a site's thread, or a thread's process */
    bool is_out, has_ended;
    bool has_totals;                 /* a site of measured totals */
    struct heap_record heap;         /* of a site, before the range */
    struct resident_record resident; /* of a process, before the range */
    ARRAY(struct mapped_record) mappings;
    bool has_all_mappings;
};

struct range_filter {
    struct range range;
    size_t segments;
    int64_t segment_start, horizon, chosen_process;
    bool is_whole, has_begun, is_past_horizon, has_ended;

    struct map held[RECORD_TYPE_LIMIT], unnamed_frames;
    ARRAY(struct held *) sites, processes; /* in order of definition */
    struct arena arena;

    int64_t heap_total;
    /* Exact totals exist only at markers, so a phase that is cut gets sampled ones. */
    struct phase_record marker, sampled, shift;
    char marker_name[256];
    bool is_phase_cut;

    struct buffer queue;
    size_t queue_read;
};

struct range_filter *range_filter_new(const struct range *range)
{
    struct range_filter *filter = NEW(struct range_filter);

    filter->range = *range;
    filter->horizon = INT64_MAX;
    return filter;
}

void range_filter_free(struct range_filter *filter)
{
    ARRAY_EACH (process, filter->processes)
        ARRAY_FREE((*process)->mappings);
    for (size_t type = 0; type < RECORD_TYPE_LIMIT; type++)
        map_free(&filter->held[type]);
    map_free(&filter->unnamed_frames);
    ARRAY_FREE(filter->sites);
    ARRAY_FREE(filter->processes);
    arena_free(&filter->arena);
    buffer_free(&filter->queue);
    free(filter);
}

static int64_t sum(int64_t a, int64_t b)
{
    return MAX(MIN(a, LARGEST), -LARGEST) + MAX(MIN(b, LARGEST), -LARGEST);
}

static int64_t within(const struct range_filter *filter, int64_t time)
{
    return MIN(MAX(time, filter->range.from), filter->range.to);
}

static bool is_before(const struct range_filter *filter, int64_t time)
{
    return filter->range.from > 0 && time <= filter->range.from;
}

static void put(struct range_filter *filter, struct record record)
{
    record.time = within(filter, record.time);
    record_encode(&record, &(int64_t){0}, &filter->queue);
}

bool range_filter_next(struct range_filter *filter, struct record *record)
{
    if (filter->queue_read == filter->queue.size) {
        filter->queue_read = filter->queue.size = 0;
        return false;
    }

    struct cursor in = cursor_over(filter->queue.bytes + filter->queue_read,
                                   filter->queue.size - filter->queue_read);

    record_decode(&in, &(int64_t){0}, record);
    filter->queue_read = filter->queue.size - cursor_left(&in);
    return true;
}

static struct held *find(struct range_filter *filter, enum record_type type, int64_t id)
{
    struct held *held = map_get_pointer(&filter->held[type], (uint64_t)id);

    if (held)
        return held;
    held = arena_copy(&filter->arena, &(struct held){{type, .id = id}}, sizeof *held);
    map_put_pointer(&filter->held[type], (uint64_t)id, held);
    if (type == RECORD_SITE)
        ARRAY_PUSH(filter->sites, held);
    if (type == RECORD_PROCESS)
        ARRAY_PUSH(filter->processes, held);
    return held;
}

static void let_out(struct range_filter *filter, struct held *held)
{
    if (!held->is_out)
        put(filter, held->definition);
    held->is_out = true;
}

static struct held *process_of_thread(struct range_filter *filter, int64_t thread)
{
    return find(filter, RECORD_PROCESS, find(filter, RECORD_THREAD, thread)->owner);
}

/* These say whether records about it are wanted, and if so let its definition out. */
static bool admit_process(struct range_filter *filter, int64_t id)
{
    if (filter->range.pid && id != filter->chosen_process)
        return false;
    let_out(filter, find(filter, RECORD_PROCESS, id));
    return true;
}

static bool admit_thread(struct range_filter *filter, int64_t id)
{
    struct held *thread = find(filter, RECORD_THREAD, id);

    if (!admit_process(filter, thread->owner))
        return false;
    let_out(filter, thread);
    return true;
}

static const char *keep_text(struct range_filter *filter, const char *text)
{
    return arena_copy(&filter->arena, text, strlen(text));
}

/* Returns whether its earlier definition is out, so that this one must follow. */
static bool hold(struct range_filter *filter, struct record *record)
{
    struct held *held = find(filter, record->type, record->id);

    if (record->type == RECORD_THREAD) {
        record->thread.name = keep_text(filter, record->thread.name);
        record->thread.tid = MAX(record->thread.tid, 0);
        held->owner = record->thread.process;
    } else {
        struct process_record *process = &record->process;

        if (process->pid == filter->range.pid && process->began <= filter->range.pid_time)
            filter->chosen_process = MAX(filter->chosen_process, process->id);
        held->has_ended |= process->pid == ID_OF_THE_ENDED;
        process->name = keep_text(filter, process->name);
        process->command = keep_text(filter, process->command);
        process->title = keep_text(filter, process->title);
        process->pid = MAX(process->pid, 0);
        process->began = within(filter, process->began);
        /* The command is defined first, and stays so. */
        held->is_out |= filter->processes.count == 1 && !filter->range.pid;
    }
    held->definition = *record;
    return held->is_out;
}

static void gather_heap(struct range_filter *filter, const struct heap_record *change)
{
    struct heap_record *site = &find(filter, RECORD_SITE, change->site)->heap;

    site->site = change->site;
    site->live_objects = change->live_objects;
    site->live_bytes = change->live_bytes;
    site->live_error = change->live_error;
    if (!filter->range.is_cumulative)
        return;
    site->objects = sum(site->objects, change->objects);
    site->bytes = sum(site->bytes, change->bytes);
    site->error = (int64_t)MIN(hypot((double)site->error, (double)change->error), (double)LARGEST);
    site->brief_objects = sum(site->brief_objects, change->brief_objects);
    site->samples = sum(site->samples, change->samples);
}

static void keep_marker(struct range_filter *filter, const struct phase_record *marker)
{
    filter->marker = *marker;
    filter->marker.name =
        strncpy(filter->marker_name, marker->name, sizeof filter->marker_name - 1);
}

static void gather(struct range_filter *filter, const struct record *record)
{
    if (record->type == RECORD_HEAP) {
        gather_heap(filter, &record->heap);
    } else if (record->type == RECORD_HEAP_TOTAL) {
        filter->heap_total = record->heap_total.bytes;
    } else if (record->type == RECORD_PHASE) {
        keep_marker(filter, &record->phase);
    } else {
        /* The other kinds of state begin with their process. */
        struct held *process = find(filter, RECORD_PROCESS, record->id);

        process->has_ended |= record->type == RECORD_PROCESS_END;
        if (record->type == RECORD_MAPPED && process->has_all_mappings)
            process->mappings.count = 0;
        if (record->type == RECORD_MAPPED)
            ARRAY_PUSH(process->mappings, record->mapped);
        if (record->type == RECORD_RESIDENT)
            process->resident = record->resident;
        process->has_all_mappings = record->type == RECORD_RESIDENT;
    }
}

static void begin(struct range_filter *filter)
{
    filter->has_begun = true;
    ARRAY_EACH (each, filter->sites) {
        struct heap_record site = (*each)->heap;

        if (!filter->range.pid && process_of_thread(filter, (*each)->owner)->has_ended)
            site.live_objects = site.live_bytes = site.live_error = 0;
        if ((site.live_objects || site.objects) && admit_thread(filter, (*each)->owner))
            put(filter, (struct record){RECORD_HEAP, .heap = site});
    }
    ARRAY_EACH (each, filter->processes) {
        const struct held *process = *each;

        if (process->has_ended && process->is_out)
            put(filter, (struct record){RECORD_PROCESS_END, .id = process->definition.id});
        if (process->has_ended || !process->resident.process ||
            !admit_process(filter, process->definition.id))
            continue;
        ARRAY_EACH (mapped, process->mappings)
            put(filter, (struct record){RECORD_MAPPED, .mapped = *mapped});
        put(filter, (struct record){RECORD_RESIDENT, .resident = process->resident});
    }
    if (filter->heap_total)
        put(filter, (struct record){RECORD_HEAP_TOTAL, .heap_total = {filter->heap_total}});
    filter->sampled.peak = filter->heap_total;
    filter->is_phase_cut = *filter->marker_name;
    if (filter->is_phase_cut)
        put(filter, (struct record){RECORD_PHASE, .phase = filter->marker});
}

/* What the next marker would say, if the samples since the last one were exact. */
static struct phase_record sampled_marker(const struct range_filter *filter)
{
    return (struct phase_record){
        sum(filter->marker.ordinal, 1),
        sum(filter->marker.objects, filter->sampled.objects / OBJECT_SCALE),
        sum(filter->marker.bytes, filter->sampled.bytes),
        filter->heap_total,
        filter->sampled.peak,
        ""};
}

static bool take_marker(struct range_filter *filter, struct phase_record *marker)
{
    if (marker->ordinal <= filter->marker.ordinal)
        return false;
    if (filter->is_phase_cut) {
        const struct phase_record sampled = sampled_marker(filter);

        filter->shift.objects = sampled.objects - sum(marker->objects, 0);
        filter->shift.bytes = sampled.bytes - sum(marker->bytes, 0);
        marker->peak = MIN(marker->peak, sampled.peak);
    }
    marker->objects = sum(marker->objects, filter->shift.objects);
    marker->bytes = sum(marker->bytes, filter->shift.bytes);
    keep_marker(filter, marker);
    filter->is_phase_cut = false;
    filter->sampled = (struct phase_record){.peak = filter->heap_total};
    return true;
}

static bool take_heap(struct range_filter *filter, const struct heap_record *change)
{
    const struct held *site = find(filter, RECORD_SITE, change->site);

    if (!site->has_totals) {
        filter->sampled.objects = sum(filter->sampled.objects, change->objects);
        filter->sampled.bytes = sum(filter->sampled.bytes, change->bytes);
    }
    return admit_thread(filter, site->owner);
}

static bool take_state(struct range_filter *filter, struct record *record)
{
    if (record->time > filter->range.to)
        return false;
    if (!filter->has_begun && is_before(filter, record->time)) {
        gather(filter, record);
        return false;
    }
    if (!filter->has_begun)
        begin(filter);
    switch (record->type) {
    case RECORD_HEAP:
        return take_heap(filter, &record->heap);
    case RECORD_HEAP_TOTAL:
        filter->heap_total = record->heap_total.bytes;
        filter->sampled.peak = MAX(filter->sampled.peak, filter->heap_total);
        return true;
    case RECORD_PHASE:
        return take_marker(filter, &record->phase);
    default:
        return admit_process(filter, record->id);
    }
}

static bool take_sample(struct range_filter *filter, const struct record *record, unsigned profile,
                        int64_t thread)
{
    return !(filter->range.skipped_profiles & profile) && !is_before(filter, record->time) &&
           record->time <= filter->range.to && admit_thread(filter, thread);
}

static bool take_pair(struct range_filter *filter, const struct record *record, int64_t thread,
                      int64_t other)
{
    return take_sample(filter, record, PROFILE_WALL, thread) &&
           (!other || admit_thread(filter, other));
}

/* Cuts the stretch that ends at the record's time to the range, and `amount` in proportion. */
static void clip(const struct range_filter *filter, struct record *record, int64_t *duration,
                 int64_t *amount)
{
    const int64_t whole = MIN(MAX(*duration, 0), LARGEST),
                  start = within(filter, record->time - whole);

    record->time = within(filter, record->time);
    *duration = record->time - start;
    if (whole && *amount > 0)
        *amount = MAX((int64_t)((__int128_t)*amount * *duration / whole), 1);
}

static bool take_wait(struct range_filter *filter, struct record *record)
{
    clip(filter, record, &record->wall.duration, &record->wall.total);
    return record->wall.duration && take_sample(filter, record, PROFILE_WALL, record->wall.thread);
}

/* Ranges that are read as they end have no other chance to count what comes late. */
static bool take_cpu(struct range_filter *filter, struct record *record)
{
    if (record->cpu.duration > 0 && !filter->range.has_only_living) {
        clip(filter, record, &record->cpu.duration, &record->cpu.weight);
        if (!record->cpu.duration)
            return false;
    }
    return take_sample(filter, record, PROFILE_CPU, record->cpu.thread);
}

static bool take_in_range(struct range_filter *filter, struct record *record)
{
    switch (record->type) {
    case RECORD_PROCESS:
    case RECORD_THREAD:
        return hold(filter, record);
    case RECORD_SITE:
        find(filter, record->type, record->id)->owner = record->site.thread;
        find(filter, record->type, record->id)->has_totals =
            record->site.size_class == SIZE_CLASS_OF_TOTALS;
        return true;
    case RECORD_GPU_SITE:
        find(filter, record->type, record->id)->owner = record->gpu_site.thread;
        return true;
    case RECORD_GPU_STREAM:
        return admit_process(filter, record->gpu_stream.process);
    case RECORD_FRAME:
        if (record->frame.line)
            map_remove(&filter->unnamed_frames, (uint64_t)record->id);
        else
            map_put(&filter->unnamed_frames, (uint64_t)record->id, 1);
        return true;
    case RECORD_CPU:
        return take_cpu(filter, record);
    case RECORD_SAMPLE:
        return take_sample(filter, record, 0, record->sample.thread);
    case RECORD_SCAN:
        return !is_before(filter, record->time) && record->time <= filter->range.to &&
               admit_process(filter, record->scan.process);
    case RECORD_LOST:
        return take_sample(filter, record, 0, find(filter, RECORD_SITE, record->lost.site)->owner);
    case RECORD_BLAME:
        return take_pair(filter, record, record->blame.thread, record->blame.waiter);
    case RECORD_WAKE:
        return take_pair(filter, record, record->wake.waiter, record->wake.waker);
    case RECORD_DEADLOCK:
        return !record->deadlock.thread ||
               take_pair(filter, record, record->deadlock.thread, record->deadlock.holder);
    case RECORD_GPU:
        return take_sample(filter, record, PROFILE_GPU,
                           find(filter, RECORD_GPU_SITE, record->gpu.site)->owner);
    case RECORD_COLLECTION:
        return !is_before(filter, record->time) && record->time <= filter->range.to &&
               admit_process(filter, record->collection.process);
    case RECORD_WALL:
        return take_wait(filter, record);
    case RECORD_HEAP:
    case RECORD_HEAP_TOTAL:
    case RECORD_RESIDENT:
    case RECORD_MAPPED:
        return !(filter->range.skipped_profiles & PROFILE_HEAP) && take_state(filter, record);
    case RECORD_PHASE:
    case RECORD_PROCESS_END:
        return take_state(filter, record);
    case RECORD_WARNING:
    case RECORD_END:
        return record->time <= filter->range.to;
    default:
        return true;
    }
}

/* A name can be found long after its sample. */
static bool take_late_name(struct range_filter *filter, const struct record *record)
{
    if (record->type == RECORD_FRAME)
        return record->frame.line && map_remove(&filter->unnamed_frames, (uint64_t)record->id);
    return record->type == RECORD_LINE || record->type == RECORD_FUNCTION ||
           record->type == RECORD_MODULE;
}

static void open_segment(struct range_filter *filter, int64_t start)
{
    struct range *range = &filter->range;

    filter->segment_start = start;
    if (filter->segments++)
        return;
    range->from = MIN(MAX(range->from, start), range->to);
    filter->is_whole =
        !range->from && range->to == RANGE_OPEN_END && !range->pid && !range->skipped_profiles;
}

/* Of what a segment repeats, only the live heap is kept, to make good any damage before it. */
static bool is_news(const struct range_filter *filter, struct record *record)
{
    const bool is_repeating = filter->segments > 1;

    switch (record->type) {
    case RECORD_HEAP_STATE:
        record->type = RECORD_HEAP;
        if (is_repeating)
            record->heap = (struct heap_record){record->heap.site, record->heap.live_objects,
                                                record->heap.live_bytes, record->heap.live_error};
        return !is_repeating || record->heap.live_objects;
    case RECORD_WARNING:
        return !is_repeating || record->time > filter->segment_start;
    case RECORD_PROCESS:
        return !filter->is_whole || record->process.pid != ID_OF_THE_ENDED;
    case RECORD_THREAD:
        return !filter->is_whole || record->thread.tid != ID_OF_THE_ENDED;
    default:
        return true;
    }
}

bool range_filter_take(struct range_filter *filter, struct record *record)
{
    if (record->time < 0 || record->time >= LARGEST)
        return false;
    /* The first chunk may be damaged. */
    if (record->type == RECORD_RUN || !filter->segments)
        open_segment(filter, record->type == RECORD_RUN ? record->time : 0);
    if (record->type == RECORD_RUN) {
        record->run.profiles &= ~(int64_t)filter->range.skipped_profiles;
        record->time = filter->range.from;
    }
    if (!is_news(filter, record))
        return false;
    if (filter->is_whole)
        return true;
    /* Counted from the first later record, because the recorder may have stood still. */
    if (record->time > filter->range.to && filter->horizon == INT64_MAX)
        filter->horizon = record->time + LONGEST_DELAY;
    filter->is_past_horizon |= record->time > filter->horizon;
    if (!(filter->is_past_horizon ? take_late_name(filter, record) : take_in_range(filter, record)))
        return false;
    record->time = within(filter, record->time);
    if (!filter->queue.size)
        return true;
    put(filter, *record);
    return false;
}

const struct range *range_filter_range(const struct range_filter *filter)
{
    return &filter->range;
}

bool range_filter_has_enough(const struct range_filter *filter)
{
    return filter->is_past_horizon && !filter->unnamed_frames.count;
}

bool range_filter_end(struct range_filter *filter)
{
    if (filter->has_ended || filter->is_whole)
        return false;
    filter->has_ended = true;
    if (!filter->has_begun)
        begin(filter);
    /* It also gives the range its length. */
    if (filter->range.to != RANGE_OPEN_END && filter->segments)
        put(filter,
            (struct record){RECORD_PHASE, filter->range.to, .phase = sampled_marker(filter)});
    return true;
}
