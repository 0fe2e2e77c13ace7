/* The heap of a runtime that does not use malloc. It is read at intervals, as counts of samples and
 * as exact totals, and has sites and totals of its own beside those of malloc. */
#include "capture/accounts/heap/private.h"

#include "capture/accounts/heap/estimate.h"
#include "capture/stacks/stacks.h"
#include "capture/tasks/markers.h"

static int64_t labels_of(struct capture *capture, enum block_fate fate)
{
    int64_t *labels = &capture->heap->fate_labels[fate == FATE_SURVIVED];

    if (!*labels)
        *labels =
            markers_with_label(capture, 0, "gc", fate == FATE_SURVIVED ? "survived" : "pending");
    return *labels;
}

/* The counts come from the program's memory. */
static int64_t times(int64_t count, int64_t amount)
{
    const __int128_t limit = INT64_C(1) << 50, product = (__int128_t)count * amount;

    return (int64_t)MAX(MIN(product, limit), -limit);
}

void heap_adjust(struct capture *capture, struct process *process,
                 const struct heap_adjustment *change)
{
    if (!change->allocated && !change->live)
        return;

    const struct heap_estimate one = heap_estimate(change->size, change->rate);
    struct site *site = heap_site(capture, heap_of(capture, process),
                                  (struct site_record){0, process->whole_thread, change->stack,
                                                       labels_of(capture, change->fate),
                                                       change->phase, heap_size_class(change->size),
                                                       change->fate, change->phase_name});

    heap_touch(capture->heap, site);
    site->live.objects += times(change->live, one.objects);
    site->live.bytes += times(change->live, one.bytes);
    site->live.variance += (double)change->live * one.variance;
    allocations_add(&site->recent,
                    &(struct allocations){times(change->allocated, one.objects),
                                          times(change->allocated, one.bytes), 0, change->allocated,
                                          (double)change->allocated * one.variance});
}

static struct site *totals_site(struct capture *capture, struct process *process, bool of_phase)
{
    struct site *site = heap_totals_site(capture, process, of_phase, FATE_UNKNOWN);

    heap_touch(capture->heap, site);
    return site;
}

void heap_measure_own(struct capture *capture, struct process *process,
                      const struct own_heap *totals, int64_t time)
{
    struct own_heap *last = &heap_of(capture, process)->runtime;

    if (memcmp(totals, last, sizeof *last) == 0)
        return;
    allocations_add(&totals_site(capture, process, true)->recent,
                    &(struct allocations){(totals->objects - last->objects) * OBJECT_SCALE,
                                          totals->bytes - last->bytes});
    totals_site(capture, process, false)->live =
        (struct holding){totals->live_objects * OBJECT_SCALE, totals->live_bytes};
    if (!process->has_ended)
        heights_add(&capture->heap->now, exact_height(totals->live_bytes),
                    exact_height(last->live_bytes));
    *last = *totals;
    heap_note_height(capture->heap, time);
}
