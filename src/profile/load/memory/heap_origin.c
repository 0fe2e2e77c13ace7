/* Whose heap a run's profiles hold, and how well its totals are known. */
#include "profile/load/loader.h"

#include "profile/origin.h"

#include <math.h>

static const struct run_process *busiest_process(const struct run *run)
{
    const struct run_process *busiest = NULL;

    ARRAY_EACH (process, run->processes)
        if (process->pid > 0 && (!busiest || process->cpu > busiest->cpu ||
                                 (process->cpu == busiest->cpu &&
                                  process->resident.anonymous >= busiest->resident.anonymous)))
            busiest = process;
    return busiest;
}

static const char *why_heap_is_unseen(struct run *run, const struct run_process *process)
{
    if (process->own_heap_visible)
        return NULL;
    if (process->own_heap) {
        char *text = xasprintf("%s's own heap could not be read", process->own_heap);
        const char *kept = run_copy_text(run, text);

        free(text);
        return kept;
    }
    if (process->heap_visible)
        return NULL;
    return run->facts.mode == STARTED_BY_ATTACH
               ? "an attached process needs --inject for that"
               : "Vigil's agent was not in the program, or came after its allocator";
}

/* The heap of a shell says nothing of the static program that it starts. */
static void note_unseen_heap(struct run *run, struct profile *profile)
{
    const struct run_process *process = busiest_process(run);
    const char *reason = process ? why_heap_is_unseen(run, process) : NULL;

    if (reason)
        origin_add_note(profile, ORIGIN_UNMEASURED, "did not record the heap of %s, because %s",
                        process->name, reason);
    run->heap.absence = run->heap.samples ? NULL : reason;
}

/* The language of the virtual machine that this sample was taken in, or NULL. */
static const char *language_of(const struct profile *heap, const struct sample *sample,
                               const char *const *languages)
{
    for (uint32_t i = 0; i < sample->depth; i++) {
        const uint32_t mapping = heap->locations.items[sample->stack[i]].mapping;

        if (mapping != PROFILE_NO_MAPPING && languages[mapping])
            return languages[mapping];
    }
    return NULL;
}

/* A virtual machine maps its heap by itself, but is known by the little that it allocates. */
static const char *find_hidden_heap(const struct run *run, const struct profile *heap)
{
    const char **languages = xcalloc(heap->mappings.count, sizeof *languages), *found = NULL;
    struct map suspects = {0}; /* by pid */
    bool has_machine = false;

    for (size_t i = 0; i < heap->mappings.count; i++) {
        languages[i] = language_with_hidden_heap(profile_text(heap, heap->mappings.items[i].file));
        has_machine |= languages[i] != NULL;
    }
    ARRAY_EACH (process, run->processes)
        if (process->resident.anonymous - process->resident.heap > run->heap.peak.bytes)
            map_put(&suspects, (uint64_t)process->pid, true);
    for (size_t i = 0; has_machine && !found && i < heap->samples.count; i++) {
        const struct label *pid = sample_label(heap, &heap->samples.items[i], "pid");

        if (pid && map_get(&suspects, strtoull(profile_text(heap, pid->text), NULL, 10)))
            found = language_of(heap, &heap->samples.items[i], languages);
    }
    map_free(&suspects);
    free((void *)languages);
    return found;
}

static void note_foreign_heaps(const struct run *run, struct profile *profile, const int64_t *fates)
{
    if (run->heap.hidden)
        origin_add_note(profile, ORIGIN_PARTIAL, "saw only malloc, and not the objects of %s",
                        run->heap.hidden);
    if (run->collections.count &&
        fates[FATE_OF_MALLOC] < profile_total(profile, profile->type_count - 1) / 2)
        origin_add_note(profile, ORIGIN_COLLECTED, "collected garbage");
}

static void note_precision(struct profile *profile, enum origin_note kind, struct estimate total)
{
    if (profile)
        origin_set_precision(profile, kind, sqrt(total.variance) / fmax((double)total.bytes, 1));
}

static void note_counted_heaps(const struct run *run)
{
    struct profile *heap = run->profiles[RUN_HEAP], *peak = run->profiles[RUN_PEAK];
    struct estimate live = {0};

    ARRAY_EACH (process, run->processes) {
        add_amount(&live.bytes, process->heap_at_end.bytes);
        live.variance += process->heap_at_end.variance;
    }
    note_precision(heap, ORIGIN_COUNTED_ALLOCATED, run->heap.allocated);
    note_precision(heap, ORIGIN_COUNTED_LIVE, live);
    note_precision(peak, ORIGIN_COUNTED_LIVE, run->heap.peak);
}

void note_heap_origins(struct run *run)
{
    struct profile *heap = run->profiles[RUN_HEAP], *peak = run->profiles[RUN_PEAK];

    if (heap) {
        run->heap.hidden = find_hidden_heap(run, heap);
        note_unseen_heap(run, heap);
        note_foreign_heaps(run, heap, run->heap.at_end);
    }
    if (peak) {
        note_unseen_heap(run, peak);
        note_foreign_heaps(run, peak, run->heap.at_peak);
    }
    ARRAY_EACH (group, run->phase_groups)
        if (group->heap && heap)
            origin_copy_notes(group->heap, heap);
    note_counted_heaps(run);
}
