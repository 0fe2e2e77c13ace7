#include "capture/accounts/heap.h"

#include "capture/accounts/heap_estimate.h"
#include "capture/accounts/heap_history.h"
#include "capture/tasks/markers.h"

#define BRIEF_LIFE MILLISECOND

enum { UNDO_DEPTH = 64 };

struct holding {
    int64_t objects, bytes;
    double variance;
};

struct site {
    int64_t id;
    struct holding live;
    struct allocations recent, earlier; /* since the last flush, and before it */
    /* What it held at the peak, saved when it first changes afterwards. */
    struct holding at_peak;
    uint64_t peak_number;
    bool is_dirty;
};

struct block {
    struct site *site;
    struct holding weight;
    union {
        int64_t born;
        struct block *next_unused;
    };
};

struct process_heap {
    struct map blocks; /* by address */
    struct map site_by_hash;
    ARRAY(struct site *) sites;
    struct arena arena;
    struct block *unused;
    int64_t live_bytes;
    struct {
        uint64_t address;
        struct block block;
    } freed[UNDO_DEPTH]; /* by a hash of the address */
};

struct heap {
    ARRAY(struct site *) dirty;
    int64_t live_bytes, peak_bytes, recent_peak, flushed_bytes;
    uint64_t peak_number, flushed_peak_number;
    int64_t peak_time;
    struct heap_history history;
    struct heap_watches watches;
};

struct heap *heap_new(void)
{
    return NEW(struct heap);
}

void heap_delete(struct heap *heap)
{
    ARRAY_FREE(heap->dirty);
    heap_history_free(&heap->history);
    free(heap);
}

struct heap_watches *heap_watches(struct heap *heap)
{
    return &heap->watches;
}

static void add_holding(struct holding *to, const struct holding *weight, int sign)
{
    to->objects += sign * weight->objects;
    to->bytes += sign * weight->bytes;
    to->variance += sign * weight->variance;
}

static void touch(struct heap *heap, struct site *site)
{
    if (site->peak_number != heap->peak_number) {
        site->at_peak = site->live;
        site->peak_number = heap->peak_number;
    }
    if (!site->is_dirty) {
        site->is_dirty = true;
        ARRAY_PUSH(heap->dirty, site);
    }
}

static void change_live(struct heap *heap, struct process *process, const struct block *block,
                        int sign)
{
    touch(heap, block->site);
    add_holding(&block->site->live, &block->weight, sign);
    process->heap->live_bytes += sign * block->weight.bytes;
    if (!process->has_ended)
        heap->live_bytes += sign * block->weight.bytes;
    heap->recent_peak = MAX(heap->recent_peak, heap->live_bytes);
}

/* Four classes to each doubling keep the sites few when sizes vary freely. */
static uint32_t size_class(uint64_t size)
{
    const int bits = 64 - __builtin_clzll(size | 1);

    return bits <= 3 ? (uint32_t)size
                     : (uint32_t)(bits - 2) * 4 + (uint32_t)(size >> (bits - 3) & 3);
}

static struct site *find_site(struct capture *capture, struct process_heap *own,
                              struct site_record where)
{
    const uint64_t key =
        hash_mix(hash_mix(pair_key((uint32_t)where.thread, (uint32_t)where.stack)) ^
                 pair_key((uint32_t)where.labels, (uint32_t)where.phase)) +
        (uint64_t)where.size_class;
    struct site *site = map_get_pointer(&own->site_by_hash, key);

    if (!site) {
        struct record definition = {RECORD_SITE, .site = where};

        site = arena_alloc(&own->arena, sizeof *site);
        site->id = writer_define(capture->writer, &definition);
        ARRAY_PUSH(own->sites, site);
        map_put_pointer(&own->site_by_hash, key, site);
    }
    return site;
}

static void release(struct heap *heap, struct process *process, struct block *block)
{
    change_live(heap, process, block, -1);
    block->next_unused = process->heap->unused;
    process->heap->unused = block;
}

static void keep(struct heap *heap, struct process *process, uint64_t address,
                 const struct block *model)
{
    struct process_heap *own = process->heap;
    struct block *block = own->unused ? own->unused : arena_alloc(&own->arena, sizeof *block);

    own->unused = block->next_unused;
    *block = *model;

    /* A block can leave by a call that the agent does not see, such as an allocator's own. */
    struct block *stale = (void *)(uintptr_t)map_put(&own->blocks, address, (uintptr_t)block);

    if (stale)
        release(heap, process, stale);
    change_live(heap, process, block, +1);
}

static void tell_watches(struct capture *capture, const struct process *process, int64_t bytes,
                         int64_t time)
{
    if (capture->heap->watches.has_any &&
        heap_watches_note(&capture->heap->watches, process->pid, bytes, time - capture->origin))
        heap_flush(capture, time);
}

void heap_allocate(struct capture *capture, struct thread *thread, const struct heap_sample *sample)
{
    struct heap *heap = capture->heap;
    struct process *process = thread->process;
    const struct heap_estimate estimate = heap_estimate(sample->size, sample->rate);

    if (!process->heap)
        process->heap = NEW(struct process_heap);
    process->has_records = true;

    const struct site_record where = {0,
                                      thread->id,
                                      sample->stack,
                                      thread->labels,
                                      markers_phase_key(capture->markers),
                                      size_class(sample->size),
                                      markers_phase_name(capture->markers)};
    const struct block block = {find_site(capture, process->heap, where),
                                {estimate.objects, estimate.bytes, estimate.variance},
                                {sample->time}};

    keep(heap, process, sample->address, &block);
    allocations_add(&block.site->recent, &(struct allocations){estimate.objects, estimate.bytes, 0,
                                                               1, estimate.variance});
    if (heap->live_bytes > heap->peak_bytes) {
        heap->peak_bytes = heap->live_bytes;
        heap->peak_time = sample->time;
        heap->peak_number++;
    }
    tell_watches(capture, process, estimate.bytes, sample->time);
}

void heap_free(struct capture *capture, struct process *process, uint64_t address, int64_t time)
{
    struct process_heap *own = process->heap;
    /* A forked child also frees blocks that its parent allocated. */
    struct block *block = own ? (void *)(uintptr_t)map_remove(&own->blocks, address) : NULL;

    if (!block)
        return;
    own->freed[hash_mix(address) % UNDO_DEPTH].address = address;
    own->freed[hash_mix(address) % UNDO_DEPTH].block = *block;
    if (time - block->born < BRIEF_LIFE)
        block->site->recent.brief_objects += block->weight.objects;
    release(capture->heap, process, block);
    tell_watches(capture, process, -block->weight.bytes, time);
}

void heap_undo_free(struct capture *capture, struct process *process, uint64_t address)
{
    const size_t index = hash_mix(address) % UNDO_DEPTH;

    if (address && process->heap && process->heap->freed[index].address == address)
        keep(capture->heap, process, address, &process->heap->freed[index].block);
}

static int64_t standard_error(const struct holding *holding)
{
    return holding->bytes && holding->variance > 0 ? (int64_t)sqrt(holding->variance) : 0;
}

static struct heap_record live_record(const struct site *site, const struct holding *live)
{
    return (struct heap_record){site->id, live->objects, live->bytes, standard_error(live)};
}

static void add_total(struct capture *capture, int64_t bytes, int64_t time)
{
    capture->heap->flushed_bytes = bytes;
    capture_add(capture, (struct record){RECORD_HEAP_TOTAL, time, .heap_total = {bytes}});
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
    add_total(capture, heap->peak_bytes, heap->peak_time);
    heap->flushed_peak_number = heap->peak_number;
}

void heap_flush(struct capture *capture, int64_t time)
{
    struct heap *heap = capture->heap;

    if (!heap->dirty.count && heap->flushed_bytes == heap->live_bytes)
        return;
    if (heap->flushed_peak_number != heap->peak_number)
        flush_peak(capture);
    ARRAY_EACH (each, heap->dirty) {
        struct site *site = *each;
        struct record record = {RECORD_HEAP, time, .heap = live_record(site, &site->live)};

        allocations_describe(&site->recent, &record.heap);
        capture_add(capture, record);
        allocations_add(&site->earlier, &site->recent);
        site->recent = (struct allocations){0};
        site->is_dirty = false;
    }
    heap->dirty.count = 0;
    add_total(capture, heap->live_bytes, time);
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
        allocations_add(&find_site(capture, process->heap, definition.site)->earlier,
                        &site->earlier);
        site->earlier = (struct allocations){0};
    }
    map_free(&living);
}

static void restate_process(struct capture *capture, const struct process *process, int64_t time)
{
    fold_ended_threads(capture, process);
    ARRAY_EACH (site, process->heap->sites) {
        struct record record = {RECORD_HEAP_STATE, time,
                                .heap = live_record(*site, &(*site)->live)};

        allocations_describe(&(*site)->earlier, &record.heap);
        if (record.heap.samples || record.heap.live_objects)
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
    add_total(capture, heap->live_bytes, time);
    /* Each segment catches its own peak, in case the higher ones are dropped. */
    heap->peak_bytes = heap->live_bytes;
}

void heap_leave(struct capture *capture, struct process *process, int64_t time)
{
    heap_flush(capture, time);
    capture->heap->live_bytes -= heap_live_bytes_of(process);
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
    map_free(&own->blocks);
    map_free(&own->site_by_hash);
    ARRAY_FREE(own->sites);
    arena_free(&own->arena);
    free(own);
    process->heap = NULL;
}

int64_t heap_live_bytes(const struct heap *heap)
{
    return heap->live_bytes;
}

int64_t heap_live_bytes_of(const struct process *process)
{
    return process->heap ? process->heap->live_bytes : 0;
}

int64_t heap_take_recent_peak(struct heap *heap)
{
    const int64_t peak = heap->recent_peak;

    heap->recent_peak = heap->live_bytes;
    return peak;
}
