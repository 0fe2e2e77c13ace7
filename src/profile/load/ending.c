/* How a run ended, and whether its profiles can stand for the program's whole work. */
#include "profile/load/loader.h"

#include "base/text/units.h"
#include "profile/origin.h"
#include "runtime/runtime.h"

#include <math.h>
#include <stdio.h>

/* A shell exits with this plus the number of the signal that killed its command. */
enum { SHELL_SIGNAL_BASE = 128 };

const char *describe_ending(const struct run *run)
{
    static _Thread_local char text[128];
    const int status = (int)run->end.status;
    const char *signal = sigabbrev_np(status);

    if (!run->is_finished)
        return "had not ended";
    if (run->end.ending == ENDING_EXIT)
        snprintf(text, sizeof text, "exited with status %d", status);
    else if (run->end.ending == ENDING_SIGNAL && signal)
        snprintf(text, sizeof text, "was killed by SIG%s (%s)", signal, sigdescr_np(status));
    else if (run->end.ending == ENDING_SIGNAL)
        snprintf(text, sizeof text, "was killed by signal %d", status);
    else if (run->end.ending == ENDING_OUT_OF_MEMORY)
        return "was killed by SIGKILL while the OOM killer was at work";
    else
        return run->end.ending == ENDING_LEFT_RUNNING ? "was still running" : "ended";
    return text;
}

static void note_exit(const struct run *run, struct profile *profile)
{
    const int status = (int)run->end.status;
    const char *signal =
        status > SHELL_SIGNAL_BASE ? sigabbrev_np(status - SHELL_SIGNAL_BASE) : NULL;

    if (signal)
        origin_add_note(profile, ORIGIN_FAULT, "%s, as a shell does when SIG%s kills its command",
                        describe_ending(run), signal);
    else if (status == EXIT_CANNOT_RUN || status == EXIT_NOT_FOUND)
        origin_add_note(profile, ORIGIN_FAULT, "%s, as a shell does when it cannot run its command",
                        describe_ending(run));
    else
        origin_add_note(profile, ORIGIN_ENDING, "%s", describe_ending(run));
}

static void note_ending(const struct run *run, struct profile *profile)
{
    const bool is_open = run->range.to == RANGE_OPEN_END;
    const int64_t ending = run->end.ending;

    if (run->damaged_bytes)
        origin_add_note(profile, ORIGIN_FAULT, "has a damaged recording");
    else if (is_open && !run->is_finished)
        origin_add_note(profile, ORIGIN_FAULT,
                        "has no end, because its recorder was killed or was still at work");
    else if (is_open && (ending == ENDING_SIGNAL || ending == ENDING_OUT_OF_MEMORY))
        origin_add_note(profile, ORIGIN_FAULT, "%s", describe_ending(run));
    else if (is_open && run->start && run->range.is_cumulative)
        origin_add_note(profile, ORIGIN_FAULT, "lost its first %s to %s",
                        format_duration(run->start).text,
                        run->warning_of[WARNING_DELETED] ? "the deletion of its folder" : "--keep");
    else if (run_is_partial(run))
        origin_add_note(profile, ORIGIN_WINDOW, "is only a range of a recording");
    else if (run->facts.mode == STARTED_BY_ATTACH)
        origin_add_note(profile, ORIGIN_WINDOW, "was recorded by attaching");
    else if (ending == ENDING_EXIT)
        note_exit(run, profile);
    else if (ending == ENDING_LEFT_RUNNING && run->facts.mode == STARTED_BY_RUN)
        origin_add_note(profile, ORIGIN_FAULT,
                        "was cut short: the program was still running when recording stopped");
    else
        origin_add_note(profile, ORIGIN_ENDING, "%s",
                        ending == ENDING_LEFT_RUNNING ? "was stopped by the program" : "ended");
}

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

static bool is_precise(struct estimate total)
{
    return sqrt(total.variance) <= HEAP_PRECISION * (double)total.bytes;
}

static void note_counted_heaps(const struct run *run)
{
    struct profile *heap = run->profiles[RUN_HEAP], *peak = run->profiles[RUN_PEAK];
    struct estimate live = {0};

    ARRAY_EACH (process, run->processes) {
        add_amount(&live.bytes, process->heap_at_end.bytes);
        live.variance += process->heap_at_end.variance;
    }
    if (heap && is_precise(run->heap.allocated))
        origin_add_note(heap, ORIGIN_COUNTED_ALLOCATED, "counted what was allocated");
    if (heap && is_precise(live))
        origin_add_note(heap, ORIGIN_COUNTED_LIVE, "measured what was live");
    if (peak && is_precise(run->heap.peak))
        origin_add_note(peak, ORIGIN_COUNTED_LIVE, "measured what was live");
}

void note_origins(struct run *run)
{
    if (run->profiles[RUN_HEAP])
        run->heap.hidden = find_hidden_heap(run, run->profiles[RUN_HEAP]);
    for (enum run_profile kind = 0; kind < RUN_PROFILE_LIMIT; kind++) {
        if (run->profiles[kind])
            note_ending(run, run->profiles[kind]);
        if (run->profiles[kind] && run->facts.no_source)
            origin_add_note(run->profiles[kind], ORIGIN_NO_SOURCE, "was made with --no-source");
        if (run->profiles[kind] && (kind == RUN_HEAP || kind == RUN_PEAK)) {
            note_unseen_heap(run, run->profiles[kind]);
            note_foreign_heaps(run, run->profiles[kind],
                               kind == RUN_PEAK ? run->heap.at_peak : run->heap.at_end);
        }
        if (kind == RUN_LOST && run->lost.unscanned.count &&
            (run->lost.has_failed || !run->lost.scanned))
            origin_add_note(run->profiles[kind], ORIGIN_UNMEASURED, "did not scan %s, because %s",
                            run->lost.unscanned.items->process, run->lost.unscanned.items->reason);
    }
    ARRAY_EACH (group, run->phase_groups)
        if (group->heap && run->profiles[RUN_HEAP])
            origin_copy_notes(group->heap, run->profiles[RUN_HEAP]);
    note_counted_heaps(run);
}
