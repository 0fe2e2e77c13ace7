#include "capture/accounts/heap.h"

#include "capture/accounts/heap/estimate.h"
#include "capture/accounts/heap/private.h"
#include "capture/stacks/stacks.h"
#include "capture/tasks/markers.h"
#include "wire/sampling.h"

#include <inttypes.h>
#include <stdio.h>

#define BRIEF_LIFE MILLISECOND

#define LARGEST_COUNT (UINT64_C(1) << 54)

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

void heap_touch(struct heap *heap, struct site *site)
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

/* Returns what the block stands for. */
static struct holding change_live(struct heap *heap, struct process_heap *own,
                                  const struct block *block, int sign)
{
    const struct heap_estimate estimate = heap_estimate(block->sample.size, block->sample.rate);
    const struct holding weight = {estimate.objects, estimate.bytes, estimate.variance};
    struct site *site = own->sites.items[block->site];

    heap_touch(heap, site);
    add_holding(&site->live, &weight, sign);
    add_holding(&own->sampled, &weight, sign);
    gauge_change(&own->gauge, &block->sample, sign);
    return weight;
}

void heap_note_height(struct heap *heap, int64_t time)
{
    peak_offer(&heap->recent_peak, &heap->now, heap->samples);
    if (peak_offer(&heap->peak, &heap->now, heap->samples)) {
        heap->peak_time = time;
        heap->peak_number++;
    }
}

/* Follows every change to what the process holds. */
static void settle(struct heap *heap, struct process *process, int64_t time)
{
    struct process_heap *own = process->heap;
    const struct gauge_reading reading =
        own->totals ? gauge_read(&own->gauge) : (struct gauge_reading){0};
    const int64_t sampled = own->sampled.bytes;
    const struct height now = {MAX(sampled + reading.bytes, 0), MAX(sampled + reading.rank, 0),
                               MAX(sampled + reading.height, 0), MAX(sampled + reading.rough, 0),
                               reading.conversion_variance};

    if (own->totals) {
        heap_touch(heap, own->totals);
        own->totals->live = (struct holding){
            now.fair ? MAX(own->sampled.objects + reading.objects, OBJECT_SCALE) : 0, now.fair,
            reading.variance};
        own->totals->is_only_for_peak = !reading.is_measured;
    }
    if (!process->has_ended)
        heights_add(&heap->now, now, own->now);
    own->now = now;
    heap_note_height(heap, time);
}

/* Four classes to each doubling keep the sites few when sizes vary freely. */
uint32_t heap_size_class(uint64_t size)
{
    const int bits = 64 - __builtin_clzll(size | 1);

    return bits <= 3 ? (uint32_t)size
                     : (uint32_t)(bits - 2) * 4 + (uint32_t)(size >> (bits - 3) & 3);
}

struct site *heap_site(struct capture *capture, struct process_heap *own, struct site_record where)
{
    const uint64_t key =
        hash_mix(hash_mix(pair_key((uint32_t)where.thread, (uint32_t)where.stack)) ^
                 pair_key((uint32_t)where.labels, (uint32_t)where.phase)) +
        (uint64_t)(where.size_class + (where.fate << 32));
    struct site *site = map_get_pointer(&own->site_by_hash, key);

    if (!site) {
        struct record definition = {RECORD_SITE, .site = where};

        site = arena_alloc(&own->arena, sizeof *site);
        site->id = writer_define(capture->writer, &definition);
        site->index = own->sites.count;
        ARRAY_PUSH(own->sites, site);
        map_put_pointer(&own->site_by_hash, key, site);
    }
    return site;
}

static struct holding keep(struct heap *heap, struct process *process, uint64_t address,
                           const struct block *block, int64_t time)
{
    struct process_heap *own = process->heap;
    struct block stale;

    /* A block can leave by a call that the agent does not see. */
    if (blocks_put(&own->blocks, address, block, &stale))
        change_live(heap, own, &stale, -1);

    const struct holding weight = change_live(heap, own, block, +1);

    settle(heap, process, time);
    return weight;
}

struct process_heap *heap_of(const struct capture *capture, struct process *process)
{
    if (!process->heap) {
        process->heap = NEW(struct process_heap);
        process->heap->gauge.coarsest_rate =
            capture->options.heap_rate ? (uint64_t)capture->options.heap_rate : HEAP_RATE_COARSEST;
    }
    process->has_records = true;
    return process->heap;
}

struct site *heap_totals_site(struct capture *capture, struct process *process, bool of_phase,
                              enum block_fate fate)
{
    return heap_site(capture, process->heap,
                     (struct site_record){0, process->whole_thread,
                                          stacks_add_name(capture->stacks, 0, FRAME_UNSAMPLED), 0,
                                          of_phase ? markers_phase_key(capture->markers) : 0,
                                          SIZE_CLASS_OF_TOTALS, fate,
                                          of_phase ? markers_phase_name(capture->markers) : ""});
}

static void add_to_totals(struct capture *capture, struct process *process, int64_t objects,
                          int64_t bytes)
{
    struct process_heap *own = process->heap;
    const int64_t phase = markers_phase_key(capture->markers);

    if (!own->phase_totals || own->totals_phase != phase)
        own->phase_totals = heap_totals_site(capture, process, true, FATE_OF_MALLOC);
    own->totals_phase = phase;
    heap_touch(capture->heap, own->phase_totals);
    allocations_add(&own->phase_totals->recent, &(struct allocations){objects, bytes});
}

static void tell_watches(struct capture *capture, const struct process *process, int64_t bytes,
                         int64_t time)
{
    if (capture->heap->watches.has_any &&
        heap_watches_note(&capture->heap->watches, process->pid, bytes, time - capture->origin))
        heap_flush(capture, time);
}

static int64_t labels_of(struct capture *capture, const struct thread *thread,
                         const struct heap_sample *sample)
{
    char size[sizeof "18446744073709551615"];

    if (!sample->is_arena)
        return thread->labels;
    snprintf(size, sizeof size, "%" PRIu64, sample->size);
    return markers_with_label(capture, thread->labels, ARENA_LABEL, size);
}

void heap_allocate(struct capture *capture, struct thread *thread, const struct heap_sample *sample)
{
    struct process *process = thread->process;
    struct process_heap *own = heap_of(capture, process);
    const struct site_record where = {0,
                                      thread->id,
                                      sample->stack,
                                      labels_of(capture, thread, sample),
                                      markers_phase_key(capture->markers),
                                      heap_size_class(sample->size),
                                      FATE_OF_MALLOC,
                                      markers_phase_name(capture->markers)};
    struct site *site = heap_site(capture, own, where);
    const struct block block = {site->index,
                                {sample->size, sample->room, sample->rate,
                                 hash_mix(hash_mix((uint64_t)sample->time) ^ sample->address)},
                                sample->time};

    capture->heap->samples++;

    const struct holding estimate =
        keep(capture->heap, process, sample->address, &block, sample->time);

    allocations_add(&site->recent, &(struct allocations){estimate.objects, estimate.bytes, 0, 1,
                                                         estimate.variance});
    if (own->totals && sample->rate == 1)
        add_to_totals(capture, process, estimate.objects, estimate.bytes);
    tell_watches(capture, process, estimate.bytes, sample->time);
}

void heap_free(struct capture *capture, struct process *process, const struct heap_sample *sample)
{
    struct process_heap *own = process->heap;
    const size_t index = hash_mix(sample->address) % UNDO_DEPTH;

    if (!own)
        return;

    struct block *block = &own->freed[index].block;

    /* A forked child also frees blocks that its parent allocated. */
    if (!blocks_remove(&own->blocks, sample->address, sample->time, block)) {
        gauge_free_inherited(&own->gauge,
                             &(struct gauge_sample){sample->size, sample->room, sample->rate});
        settle(capture->heap, process, sample->time);
        return;
    }

    const struct holding weight = change_live(capture->heap, own, block, -1);

    own->freed[index].address = sample->address;
    if (sample->time - block->born < BRIEF_LIFE)
        own->sites.items[block->site]->recent.brief_objects += weight.objects;
    settle(capture->heap, process, sample->time);
    tell_watches(capture, process, -weight.bytes, sample->time);
}

void heap_undo_free(struct capture *capture, struct process *process, uint64_t address,
                    int64_t time)
{
    const size_t index = hash_mix(address) % UNDO_DEPTH;

    if (address && process->heap && process->heap->freed[index].address == address)
        keep(capture->heap, process, address, &process->heap->freed[index].block, time);
}

static bool is_sound(const struct heap_level *level)
{
    const uint64_t signed_ones[] = {level->live_objects, level->room, level->fallen_objects};

    for (size_t i = 0; i < COUNT(signed_ones); i++)
        if (signed_ones[i] + LARGEST_COUNT >= 2 * LARGEST_COUNT)
            return false;
    return (level->objects | level->bytes / 16 | level->rise | level->fall) < LARGEST_COUNT;
}

static void set_level(struct capture *capture, struct process *process,
                      const struct heap_level *level, int64_t time)
{
    struct process_heap *own = process->heap;
    const int64_t room = (int64_t)level->room, objects = (int64_t)level->live_objects;
    /* Other threads may have made up for this one's rise, or for its fall. */
    const int64_t high =
        MIN(room + (int64_t)level->fall, own->reported_room + (int64_t)level->rise);

    if (!own->totals)
        own->totals = heap_totals_site(capture, process, false, FATE_OF_MALLOC);
    if (level->objects > own->objects && level->bytes >= own->bytes) {
        add_to_totals(capture, process, (int64_t)(level->objects - own->objects) * OBJECT_SCALE,
                      (int64_t)(level->bytes - own->bytes));
        own->objects = level->objects;
        own->bytes = level->bytes;
    }
    if (level->rise && high > room) {
        own->gauge.room = high;
        own->gauge.objects = objects + (int64_t)level->fallen_objects;
        settle(capture->heap, process, time);
    }
    own->gauge.room = room;
    own->gauge.objects = objects;
    settle(capture->heap, process, time);
}

bool heap_take_level(struct capture *capture, struct process *process,
                     const struct heap_level *level, uint64_t uncounted, int64_t time)
{
    struct process_heap *own = heap_of(capture, process);

    if (!is_sound(level))
        return false;
    if (level->report <= own->report)
        return true;
    own->gauge.uncounted = uncounted;
    set_level(capture, process, level, time);
    own->report = level->report;
    own->reported_room = (int64_t)level->room;
    return true;
}

void heap_take_polled_level(struct capture *capture, struct process *process,
                            const struct heap_level *level, int64_t time)
{
    const struct process_heap *own = process->heap;

    if (own && own->totals && is_sound(level) && level->report <= own->report &&
        level->objects >= own->objects &&
        (level->objects > own->objects || (int64_t)level->room != own->gauge.room))
        set_level(capture, process, level, time);
}

int64_t heap_live_bytes(const struct heap *heap)
{
    return heap->now.bytes;
}

int64_t heap_live_bytes_of(const struct process *process)
{
    return process->heap ? process->heap->now.bytes : 0;
}

int64_t heap_take_recent_peak(struct heap *heap)
{
    const int64_t peak = MAX(heap->recent_peak.at.fair, heap->now.bytes);

    peak_restart(&heap->recent_peak, &heap->now, heap->samples);
    return peak;
}
