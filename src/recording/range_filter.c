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
    struct heap_record heap;         /* of a site, before the range */
    struct resident_record resident; /* of a process, before the range */
    ARRAY(struct mapped_record) mappings;
    bool has_all_mappings;
};

struct cut {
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

struct cut *cut_new(const struct range *range)
{
    struct cut *cut = NEW(struct cut);

    cut->range = *range;
    cut->horizon = INT64_MAX;
    return cut;
}

void cut_free(struct cut *cut)
{
    ARRAY_EACH (process, cut->processes)
        ARRAY_FREE((*process)->mappings);
    for (size_t type = 0; type < RECORD_TYPE_LIMIT; type++)
        map_free(&cut->held[type]);
    map_free(&cut->unnamed_frames);
    ARRAY_FREE(cut->sites);
    ARRAY_FREE(cut->processes);
    arena_free(&cut->arena);
    buffer_free(&cut->queue);
    free(cut);
}

static int64_t sum(int64_t a, int64_t b)
{
    return MAX(MIN(a, LARGEST), -LARGEST) + MAX(MIN(b, LARGEST), -LARGEST);
}

static int64_t within(const struct cut *cut, int64_t time)
{
    return MIN(MAX(time, cut->range.from), cut->range.to);
}

static bool is_before(const struct cut *cut, int64_t time)
{
    return cut->range.from > 0 && time <= cut->range.from;
}

static void put(struct cut *cut, struct record record)
{
    record.time = within(cut, record.time);
    record_encode(&record, &(int64_t){0}, &cut->queue);
}

bool cut_next(struct cut *cut, struct record *record)
{
    if (cut->queue_read == cut->queue.size) {
        cut->queue_read = cut->queue.size = 0;
        return false;
    }

    struct cursor in =
        cursor_over(cut->queue.bytes + cut->queue_read, cut->queue.size - cut->queue_read);

    record_decode(&in, &(int64_t){0}, record);
    cut->queue_read = cut->queue.size - cursor_left(&in);
    return true;
}

static struct held *find(struct cut *cut, enum record_type type, int64_t id)
{
    struct held *held = map_get_pointer(&cut->held[type], (uint64_t)id);

    if (held)
        return held;
    held = arena_copy(&cut->arena, &(struct held){{type, .id = id}}, sizeof *held);
    map_put_pointer(&cut->held[type], (uint64_t)id, held);
    if (type == RECORD_SITE)
        ARRAY_PUSH(cut->sites, held);
    if (type == RECORD_PROCESS)
        ARRAY_PUSH(cut->processes, held);
    return held;
}

static void let_out(struct cut *cut, struct held *held)
{
    if (!held->is_out)
        put(cut, held->definition);
    held->is_out = true;
}

static struct held *process_of_thread(struct cut *cut, int64_t thread)
{
    return find(cut, RECORD_PROCESS, find(cut, RECORD_THREAD, thread)->owner);
}

/* These say whether records about it are wanted, and if so let its definition out. */
static bool admit_process(struct cut *cut, int64_t id)
{
    if (cut->range.pid && id != cut->chosen_process)
        return false;
    let_out(cut, find(cut, RECORD_PROCESS, id));
    return true;
}

static bool admit_thread(struct cut *cut, int64_t id)
{
    struct held *thread = find(cut, RECORD_THREAD, id);

    if (!admit_process(cut, thread->owner))
        return false;
    let_out(cut, thread);
    return true;
}

static const char *keep_text(struct cut *cut, const char *text)
{
    return arena_copy(&cut->arena, text, strlen(text));
}

/* Returns whether its earlier definition is out, so that this one must follow. */
static bool hold(struct cut *cut, struct record *record)
{
    struct held *held = find(cut, record->type, record->id);

    if (record->type == RECORD_THREAD) {
        record->thread.name = keep_text(cut, record->thread.name);
        record->thread.tid = MAX(record->thread.tid, 0);
        held->owner = record->thread.process;
    } else {
        struct process_record *process = &record->process;

        if (process->pid == cut->range.pid && process->began <= cut->range.pid_time)
            cut->chosen_process = MAX(cut->chosen_process, process->id);
        held->has_ended |= process->pid == ID_OF_THE_ENDED;
        process->name = keep_text(cut, process->name);
        process->pid = MAX(process->pid, 0);
        process->began = within(cut, process->began);
        /* The command is defined first, and stays so. */
        held->is_out |= cut->processes.count == 1 && !cut->range.pid;
    }
    held->definition = *record;
    return held->is_out;
}

static void gather_heap(struct cut *cut, const struct heap_record *change)
{
    struct heap_record *site = &find(cut, RECORD_SITE, change->site)->heap;

    site->site = change->site;
    site->live_objects = change->live_objects;
    site->live_bytes = change->live_bytes;
    site->live_error = change->live_error;
    if (!cut->range.is_cumulative)
        return;
    site->objects = sum(site->objects, change->objects);
    site->bytes = sum(site->bytes, change->bytes);
    site->error = (int64_t)MIN(hypot((double)site->error, (double)change->error), (double)LARGEST);
    site->brief_objects = sum(site->brief_objects, change->brief_objects);
    site->samples = sum(site->samples, change->samples);
}

static void keep_marker(struct cut *cut, const struct phase_record *marker)
{
    cut->marker = *marker;
    cut->marker.name = strncpy(cut->marker_name, marker->name, sizeof cut->marker_name - 1);
}

static void gather(struct cut *cut, const struct record *record)
{
    if (record->type == RECORD_HEAP) {
        gather_heap(cut, &record->heap);
    } else if (record->type == RECORD_HEAP_TOTAL) {
        cut->heap_total = record->heap_total.bytes;
    } else if (record->type == RECORD_PHASE) {
        keep_marker(cut, &record->phase);
    } else {
        /* The other kinds of state begin with their process. */
        struct held *process = find(cut, RECORD_PROCESS, record->id);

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

static void begin(struct cut *cut)
{
    cut->has_begun = true;
    ARRAY_EACH (each, cut->sites) {
        struct heap_record site = (*each)->heap;

        if (!cut->range.pid && process_of_thread(cut, (*each)->owner)->has_ended)
            site.live_objects = site.live_bytes = site.live_error = 0;
        if ((site.live_objects || site.objects) && admit_thread(cut, (*each)->owner))
            put(cut, (struct record){RECORD_HEAP, .heap = site});
    }
    ARRAY_EACH (each, cut->processes) {
        const struct held *process = *each;

        if (process->has_ended && process->is_out)
            put(cut, (struct record){RECORD_PROCESS_END, .id = process->definition.id});
        if (process->has_ended || !process->resident.process ||
            !admit_process(cut, process->definition.id))
            continue;
        ARRAY_EACH (mapped, process->mappings)
            put(cut, (struct record){RECORD_MAPPED, .mapped = *mapped});
        put(cut, (struct record){RECORD_RESIDENT, .resident = process->resident});
    }
    if (cut->heap_total)
        put(cut, (struct record){RECORD_HEAP_TOTAL, .heap_total = {cut->heap_total}});
    cut->sampled.peak = cut->heap_total;
    cut->is_phase_cut = *cut->marker_name;
    if (cut->is_phase_cut)
        put(cut, (struct record){RECORD_PHASE, .phase = cut->marker});
}

/* What the next marker would say, if the samples since the last one were exact. */
static struct phase_record sampled_marker(const struct cut *cut)
{
    return (struct phase_record){sum(cut->marker.ordinal, 1),
                                 sum(cut->marker.objects, cut->sampled.objects / OBJECT_SCALE),
                                 sum(cut->marker.bytes, cut->sampled.bytes),
                                 cut->heap_total,
                                 cut->sampled.peak,
                                 ""};
}

static bool take_marker(struct cut *cut, struct phase_record *marker)
{
    if (marker->ordinal <= cut->marker.ordinal)
        return false;
    if (cut->is_phase_cut) {
        const struct phase_record sampled = sampled_marker(cut);

        cut->shift.objects = sampled.objects - sum(marker->objects, 0);
        cut->shift.bytes = sampled.bytes - sum(marker->bytes, 0);
        marker->peak = MIN(marker->peak, sampled.peak);
    }
    marker->objects = sum(marker->objects, cut->shift.objects);
    marker->bytes = sum(marker->bytes, cut->shift.bytes);
    keep_marker(cut, marker);
    cut->is_phase_cut = false;
    cut->sampled = (struct phase_record){.peak = cut->heap_total};
    return true;
}

static bool take_state(struct cut *cut, struct record *record)
{
    if (record->time > cut->range.to)
        return false;
    if (!cut->has_begun && is_before(cut, record->time)) {
        gather(cut, record);
        return false;
    }
    if (!cut->has_begun)
        begin(cut);
    switch (record->type) {
    case RECORD_HEAP:
        cut->sampled.objects = sum(cut->sampled.objects, record->heap.objects);
        cut->sampled.bytes = sum(cut->sampled.bytes, record->heap.bytes);
        return admit_thread(cut, find(cut, RECORD_SITE, record->heap.site)->owner);
    case RECORD_HEAP_TOTAL:
        cut->heap_total = record->heap_total.bytes;
        cut->sampled.peak = MAX(cut->sampled.peak, cut->heap_total);
        return true;
    case RECORD_PHASE:
        return take_marker(cut, &record->phase);
    default:
        return admit_process(cut, record->id);
    }
}

static bool take_sample(struct cut *cut, const struct record *record, unsigned profile,
                        int64_t thread)
{
    return !(cut->range.skipped_profiles & profile) && !is_before(cut, record->time) &&
           record->time <= cut->range.to && admit_thread(cut, thread);
}

static bool take_wait(struct cut *cut, struct record *record)
{
    const int64_t start = within(cut, record->time - MIN(MAX(record->wall.duration, 0), LARGEST));

    record->time = within(cut, record->time);
    record->wall.duration = record->time - start;
    return record->wall.duration && take_sample(cut, record, PROFILE_WALL, record->wall.thread);
}

static bool take_in_range(struct cut *cut, struct record *record)
{
    switch (record->type) {
    case RECORD_PROCESS:
    case RECORD_THREAD:
        return hold(cut, record);
    case RECORD_SITE:
    case RECORD_GPU_SITE:
        find(cut, record->type, record->id)->owner =
            record->type == RECORD_SITE ? record->site.thread : record->gpu_site.thread;
        return true;
    case RECORD_GPU_STREAM:
        return admit_process(cut, record->gpu_stream.process);
    case RECORD_FRAME:
        if (record->frame.line)
            map_remove(&cut->unnamed_frames, (uint64_t)record->id);
        else
            map_put(&cut->unnamed_frames, (uint64_t)record->id, 1);
        return true;
    case RECORD_CPU:
        return take_sample(cut, record, PROFILE_CPU, record->cpu.thread);
    case RECORD_EVENT:
        return take_sample(cut, record, 0, record->event.thread);
    case RECORD_GPU:
        return take_sample(cut, record, PROFILE_GPU,
                           find(cut, RECORD_GPU_SITE, record->gpu.site)->owner);
    case RECORD_WALL:
        return take_wait(cut, record);
    case RECORD_HEAP:
    case RECORD_HEAP_TOTAL:
    case RECORD_RESIDENT:
    case RECORD_MAPPED:
        return !(cut->range.skipped_profiles & PROFILE_HEAP) && take_state(cut, record);
    case RECORD_PHASE:
    case RECORD_PROCESS_END:
        return take_state(cut, record);
    case RECORD_WARNING:
    case RECORD_END:
        return record->time <= cut->range.to;
    default:
        return true;
    }
}

/* A name can be found long after its sample. */
static bool take_late_name(struct cut *cut, const struct record *record)
{
    if (record->type == RECORD_FRAME)
        return record->frame.line && map_remove(&cut->unnamed_frames, (uint64_t)record->id);
    return record->type == RECORD_LINE || record->type == RECORD_FUNCTION ||
           record->type == RECORD_MODULE;
}

static void open_segment(struct cut *cut, int64_t start)
{
    struct range *range = &cut->range;

    cut->segment_start = start;
    if (cut->segments++)
        return;
    range->from = MIN(MAX(range->from, start), range->to);
    cut->is_whole =
        !range->from && range->to == RANGE_OPEN_END && !range->pid && !range->skipped_profiles;
}

/* Of what a segment repeats, only the live heap is kept, to make good any damage before it. */
static bool is_news(const struct cut *cut, struct record *record)
{
    const bool is_repeating = cut->segments > 1;

    switch (record->type) {
    case RECORD_HEAP_STATE:
        record->type = RECORD_HEAP;
        if (is_repeating)
            record->heap = (struct heap_record){record->heap.site, record->heap.live_objects,
                                                record->heap.live_bytes, record->heap.live_error};
        return !is_repeating || record->heap.live_objects;
    case RECORD_WARNING:
        return !is_repeating || record->time > cut->segment_start;
    case RECORD_PROCESS:
        return !cut->is_whole || record->process.pid != ID_OF_THE_ENDED;
    case RECORD_THREAD:
        return !cut->is_whole || record->thread.tid != ID_OF_THE_ENDED;
    default:
        return true;
    }
}

bool cut_take(struct cut *cut, struct record *record)
{
    if (record->time < 0 || record->time >= LARGEST)
        return false;
    /* The first chunk may be damaged. */
    if (record->type == RECORD_RUN || !cut->segments)
        open_segment(cut, record->type == RECORD_RUN ? record->time : 0);
    if (record->type == RECORD_RUN) {
        record->run.profiles &= ~(int64_t)cut->range.skipped_profiles;
        record->time = cut->range.from;
    }
    if (!is_news(cut, record))
        return false;
    if (cut->is_whole)
        return true;
    /* Counted from the first later record, because the recorder may have stood still. */
    if (record->time > cut->range.to && cut->horizon == INT64_MAX)
        cut->horizon = record->time + LONGEST_DELAY;
    cut->is_past_horizon |= record->time > cut->horizon;
    if (!(cut->is_past_horizon ? take_late_name(cut, record) : take_in_range(cut, record)))
        return false;
    record->time = within(cut, record->time);
    if (!cut->queue.size)
        return true;
    put(cut, *record);
    return false;
}

const struct range *cut_range(const struct cut *cut)
{
    return &cut->range;
}

bool cut_has_enough(const struct cut *cut)
{
    return cut->is_past_horizon && !cut->unnamed_frames.count;
}

bool cut_end(struct cut *cut)
{
    if (cut->has_ended || cut->is_whole)
        return false;
    cut->has_ended = true;
    if (!cut->has_begun)
        begin(cut);
    /* It also gives the range its length. */
    if (cut->range.to != RANGE_OPEN_END && cut->segments)
        put(cut, (struct record){RECORD_PHASE, cut->range.to, .phase = sampled_marker(cut)});
    return true;
}
