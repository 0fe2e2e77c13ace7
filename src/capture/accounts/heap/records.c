/* Writes the heap's account into the recording. */
#include "capture/accounts/heap/private.h"

#include <math.h>

static int64_t standard_error(const struct holding *holding)
{
    return holding->bytes && holding->variance > 0 ? (int64_t)sqrt(holding->variance) : 0;
}

static struct heap_record live_record(const struct site *site, const struct holding *live)
{
    return (struct heap_record){site->id, live->objects, live->bytes, standard_error(live)};
}

static struct heap_record current_record(const struct site *site)
{
    return live_record(site, site->is_only_for_peak ? &(struct holding){0} : &site->live);
}

static void add_total(struct capture *capture, int64_t bytes, int64_t rank, int64_t time)
{
    capture->heap->flushed_bytes = bytes;
    capture_add(capture, (struct record){RECORD_HEAP_TOTAL, time,
                                         .heap_total = {bytes, rank == bytes ? 0 : MAX(rank, 1)}});
}

static void flush_peak(struct capture *capture)
{
    struct heap *heap = capture->heap;

    ARRAY_EACH (each, heap->dirty) {
        const struct site *site = *each;
        const struct holding *held =
            site->peak_number == heap->peak_number ? &site->at_peak : &site->live;

        capture_add(capture,
                    (struct record){RECORD_HEAP, heap->peak_time, .heap = live_record(site, held)});
    }
    add_total(capture, heap->peak.at.fair, heap->peak.rank, heap->peak_time);
    heap->flushed_peak_number = heap->peak_number;
}

void heap_flush(struct capture *capture, int64_t time)
{
    struct heap *heap = capture->heap;

    if (!heap->dirty.count && heap->flushed_bytes == heap->now.bytes)
        return;
    if (heap->flushed_peak_number != heap->peak_number)
        flush_peak(capture);
    ARRAY_EACH (each, heap->dirty) {
        struct site *site = *each;
        struct record record = {RECORD_HEAP, time, .heap = current_record(site)};

        allocations_describe(&site->recent, &record.heap);
        capture_add(capture, record);
        allocations_add(&site->earlier, &site->recent);
        site->recent = (struct allocations){0};
        site->is_dirty = false;
    }
    heap->dirty.count = 0;
    add_total(capture, heap->now.bytes, MIN(heap->now.rank, heap->peak.rank), time);
}

/* So that a segment's opening does not grow with the threads that there have been, the totals of
 * those that have ended and hold nothing go to the process as a whole. */
static void fold_ended_threads(struct capture *capture, const struct process *process)
{
    struct map living = {0};
    struct record definition;

    map_put(&living, (uint64_t)process->whole_thread, 1);
    ARRAY_EACH (thread, process->threads)
        map_put(&living, (uint64_t)(*thread)->id, 1);
    for (size_t i = process->heap->sites.count; i-- > 0;) {
        struct site *site = process->heap->sites.items[i];

        if (site->live.objects || !site->earlier.samples ||
            !writer_definition(capture->writer, RECORD_SITE, site->id, &definition) ||
            map_get(&living, (uint64_t)definition.site.thread))
            continue;
        definition.site.id = 0;
        definition.site.thread = process->whole_thread;
        allocations_add(&heap_site(capture, process->heap, definition.site)->earlier,
                        &site->earlier);
        site->earlier = (struct allocations){0};
    }
    map_free(&living);
}

static void restate_process(struct capture *capture, const struct process *process, int64_t time)
{
    fold_ended_threads(capture, process);
    ARRAY_EACH (site, process->heap->sites) {
        struct record record = {RECORD_HEAP_STATE, time, .heap = current_record(*site)};

        allocations_describe(&(*site)->earlier, &record.heap);
        if (record.heap.objects || record.heap.live_objects)
            capture_add(capture, record);
    }
    if (process->has_ended)
        capture_add(capture, (struct record){RECORD_PROCESS_END, time, .id = process->record.id});
}

void heap_restate(struct capture *capture, int64_t time)
{
    struct heap *heap = capture->heap;

    if (!capture_wants(capture, PROFILE_HEAP))
        return;
    ARRAY_EACH (process, capture->tree->processes)
        if ((*process)->heap)
            restate_process(capture, *process, time);
    heap_history_restate(&heap->history, capture, time);
    add_total(capture, heap->now.bytes, heap->now.rank, time);
    /* Each segment catches its own peak, in case the higher ones are dropped. */
    peak_restart(&heap->peak, &heap->now, heap->samples);
}

void heap_leave(struct capture *capture, struct process *process, int64_t time)
{
    struct heap *heap = capture->heap;
    const struct process_heap *own = process->heap;

    heap_flush(capture, time);
    if (!own)
        return;
    /* An estimate of the peak must not end up below that of the end. */
    if (own->totals && own->totals->is_only_for_peak && heap->now.bytes > heap->peak.at.fair) {
        heap->peak.at.fair = heap->now.bytes;
        add_total(capture, heap->peak.at.fair, ++heap->peak.rank, time);
    }
    heights_add(&heap->now, (struct height){0}, own->now);
    heights_add(&heap->now, (struct height){0}, exact_height(own->runtime.live_bytes));
}

static bool is_read_from_later_segments(const struct capture *capture)
{
    return capture->options.keep.duration || capture->options.keep.size ||
           live_reader_is_in_use(writer_live_reader(capture->writer));
}

void heap_forget(struct capture *capture, struct process *process, int64_t time)
{
    struct process_heap *own = process->heap;

    if (!own)
        return;
    if (capture->heap->dirty.count)
        heap_flush(capture, time);
    ARRAY_EACH (site, own->sites) {
        if (is_read_from_later_segments(capture))
            heap_history_add(&capture->heap->history, capture, process->name, (*site)->id,
                             &(*site)->earlier);
        writer_forget(capture->writer, RECORD_SITE, (*site)->id);
    }
    blocks_free(&own->blocks);
    map_free(&own->site_by_hash);
    ARRAY_FREE(own->sites);
    arena_free(&own->arena);
    free(own);
    process->heap = NULL;
}
