#include "analysis/diagnosis.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text/escape.h"
#include "base/text/units.h"
#include "profile/code_kind.h"
#include "profile/hot_functions.h"

enum { FEWEST_USEFUL_SAMPLES = 30 };
#define SHORTEST_WAIT_NOTED (50 * MILLISECOND)

/* It comes first, where no list of warnings is cut. */
static void diagnose_range(struct run *run)
{
    const size_t others = run->warnings.count;

    run_warn(run, "This covers only %s to %s of the run%s", format_duration(run->start).text,
             format_duration(run->duration).text,
             !run->range.is_cumulative          ? "."
             : run->warning_of[WARNING_DELETED] ? ": the rest was deleted with the folder."
             : run->profiles[RUN_HEAP]
                 ? ": --keep dropped the rest. What was allocated and what is live count from the "
                   "start, but the heap's peak does not."
                 : ": --keep dropped the rest.");

    const char *warning = run->warnings.items[run->warnings.count - 1];

    memmove(run->warnings.items + 1, run->warnings.items,
            MIN(others, run->warnings.count - 1) * sizeof warning);
    run->warnings.items[0] = warning;
}

static void diagnose_recording(struct run *run)
{
    if (run_is_partial(run))
        diagnose_range(run);
    if (run->damaged_bytes)
        run_warn(run,
                 "The recording is cut short or damaged: %s could not be read. Every whole chunk "
                 "is shown.",
                 format_bytes((int64_t)run->damaged_bytes).text);
    else if (!run->is_finished && run->range.to == RANGE_OPEN_END)
        run_warn(run, "The recording has no end: the recorder was killed, or is still at work. Up "
                      "to its last second is missing.");
}

static int64_t runnable_time(const struct run *run)
{
    int64_t total = 0;

    ARRAY_EACH (thread, run->threads)
        total += thread->wall[STATE_RUNNABLE];
    return total;
}

/* Returns whether the profile is too thin for its other faults to matter. */
static bool diagnose_thinness(struct run *run, const struct profile *cpu)
{
    const int64_t used = profile_total(cpu, TIME_COLUMN), elapsed = run->duration - run->start;
    const int64_t samples = profile_total(cpu, SAMPLES_COLUMN);
    const bool is_thin = used < FEWEST_USEFUL_SAMPLES * MAX(cpu->period, 4 * MILLISECOND) &&
                         samples < FEWEST_USEFUL_SAMPLES;

    if (used < elapsed / 10 && elapsed >= SHORTEST_WAIT_NOTED)
        run_warn(run, "%s used %s of CPU in %s%s: it was waiting%s. %s", run->facts.program,
                 format_duration(used).text, format_duration(elapsed).text,
                 is_thin ? ", which gave too few samples to rank functions" : "",
                 runnable_time(run) > elapsed / 2 ? ", much of it for a CPU on a busy machine" : "",
                 run->profiles[RUN_WALL] ? "The wall profile shows for what."
                                         : "Add --wall to see for what.");
    else if (is_thin)
        run_warn(run,
                 "%s of CPU time gave %s %s, too few to rank functions. Run it for longer, or "
                 "raise --hz.",
                 format_duration(used).text, samples ? format_count(samples).text : "no",
                 samples == 1 ? "sample" : "samples");
    return is_thin;
}

static int64_t leaf_total(const struct profile *profile, const char *name)
{
    int64_t total = 0;

    ARRAY_EACH (sample, profile->samples)
        if (strcmp(profile_text(profile, location_function(profile, sample->stack[0])), name) == 0)
            total += sample->values[TIME_COLUMN];
    return total;
}

/* For a run in which perf sampled something. */
static const char *way_to_timers(const struct run *run)
{
    if (run->facts.mode == STARTED_BY_ATTACH)
        return " Under `vigil run`, timers place it in a program that is linked dynamically.";
    ARRAY_EACH (process, run->processes)
        if (process->heap_visible &&
            (process->engines ? process->engines : run_engines(run)) == 1U << ENGINE_PERF)
            return " --engine timer places it.";
    return " Timers would place it, but they need the agent, which did not run there.";
}

static void diagnose_blind_spots(struct run *run, const struct profile *cpu)
{
    const double total = (double)profile_total(cpu, TIME_COLUMN);
    const double kernel = (double)leaf_total(cpu, FRAME_KERNEL),
                 unsampled = (double)leaf_total(cpu, FRAME_UNSAMPLED),
                 lost = (double)leaf_total(cpu, FRAME_LOST);
    const double overhead =
        (double)(leaf_total(cpu, FRAME_PROCESS_START) + leaf_total(cpu, FRAME_PROCESS_EXIT) +
                 leaf_total(cpu, FRAME_THREAD_EXIT));
    const bool has_perf = run_engines(run) & 1U << ENGINE_PERF;

    if (kernel > total / 10 && !run->engine.sees_kernel)
        run_warn(run,
                 "%s of the CPU time is [kernel], with no stack, because perf events hide the "
                 "kernel from all but root.%s",
                 format_percent(kernel, total).text, way_to_timers(run));
    if (unsampled > total / 10 && has_perf)
        run_warn(run,
                 "%s of the CPU time is [unsampled]: perf events miss threads and processes that "
                 "are shorter than a sampling period, and the switches between threads.%s",
                 format_percent(unsampled, total).text, way_to_timers(run));
    else if (unsampled > total / 10)
        run_warn(run,
                 "%s of the CPU time is [unsampled]: it went to starting and ending processes, or "
                 "to threads that no engine could reach.",
                 format_percent(unsampled, total).text);
    if (overhead > total / 10)
        run_warn(
            run,
            "%s of the CPU time has no stack, because it is the kernel's and the loader's work "
            "to start and end processes and threads.",
            format_percent(overhead, total).text);
    if (lost > total / 100)
        run_warn(run,
                 "%s of the CPU time is [lost], because the recorder fell behind. Lower --hz%s.",
                 format_percent(lost, total).text, has_perf ? ", or raise ulimit -l" : "");
    if (!has_perf && !*run->engine.refusal && !run_is_partial(run) &&
        (double)run->end.system - overhead > total / 2)
        run_warn(run,
                 "%s of the CPU time is system time, shown under the calls that caused it. As "
                 "root, --engine perf adds the kernel's own frames.",
                 format_percent((double)run->end.system, (double)(run->end.user + run->end.system))
                     .text);
}

/* A cut stack's root has the reason as its system name, except in a recording of version 0.1.0. */
static const char *commonest_cut(const struct profile *cpu, int64_t *most)
{
    int64_t *sums = xcalloc(cpu->functions.count, sizeof *sums);
    const char *reason = NULL;

    ARRAY_EACH (sample, cpu->samples) {
        const struct location *root = &cpu->locations.items[sample->stack[sample->depth - 1]];
        const struct function *function = &cpu->functions.items[root->lines[0].function];
        int64_t *sum = &sums[root->lines[0].function];

        if (function->system_name != function->name &&
            strcmp(profile_text(cpu, function->name), FRAME_TRUNCATED) == 0 &&
            (*sum += sample->values[TIME_COLUMN]) > *most) {
            *most = *sum;
            reason = profile_text(cpu, function->system_name);
        }
    }
    free(sums);
    return reason;
}

static void diagnose_stacks(struct run *run, const struct profile *cpu)
{
    const int64_t cut = run->quality.with_stack - run->quality.complete;
    int64_t most = 0;

    if (cut <= run->quality.with_stack / 20)
        return;

    const char *reason = commonest_cut(cpu, &most);

    run_warn(run, "%s of the stacks hang under [truncated]: %s cut %s.",
             format_percent((double)cut, (double)run->quality.with_stack).text,
             !reason || most == cut ? "they are"
             : most > cut / 2       ? "most are"
                                    : "many are",
             reason ? reason : "before their root");
}

static bool has_python_frames(const struct profile *profile)
{
    ARRAY_EACH (function, profile->functions)
        if (is_python_file(profile_text(profile, function->file), ""))
            return true;
    return false;
}

/* Nobody is asked to rebuild a library that was installed. Below Python its names hardly matter. */
static bool wants_better_names(const struct run_module *module, const struct profile *cpu)
{
    return module->quality == MODULE_UNREADABLE || !is_installed_library(module->path) ||
           (module->quality == MODULE_STRIPPED && !has_python_frames(cpu));
}

static void diagnose_names(struct run *run, const struct profile *cpu)
{
    const int64_t total = profile_total(cpu, TIME_COLUMN);
    const struct run_module *worst[MODULE_HAS_DEBUG_DATA] = {0};

    ARRAY_EACH (module, run->modules)
        if (module->quality >= 0 && module->quality < MODULE_HAS_DEBUG_DATA &&
            *module->path != '[' && module->self_time > total / 10 &&
            wants_better_names(module, cpu) &&
            (!worst[module->quality] || module->self_time > worst[module->quality]->self_time))
            worst[module->quality] = module;
    if (worst[MODULE_UNREADABLE])
        run_warn(
            run,
            "%s was deleted or replaced before it could be read, so its functions have no names.",
            worst[MODULE_UNREADABLE]->path);
    if (worst[MODULE_STRIPPED] && run->quality.named_frames < run->quality.frames)
        run_warn(run,
                 "%s is stripped, so some functions are named by address. Install its debug "
                 "package, or set "
                 "DEBUGINFOD_URLS to your distribution's server.",
                 path_last_part(worst[MODULE_STRIPPED]->path));
    else if (worst[MODULE_HAS_SYMBOLS])
        run_warn(run,
                 "%s has no debug data, so there are no lines or inlined frames. Build it with -g.",
                 path_last_part(worst[MODULE_HAS_SYMBOLS]->path));
}

/* For Python it is no last resort under `vigil attach`, but the only way. */
static void diagnose_tracing(struct run *run, const struct profile *cpu)
{
    if (run->facts.mode == STARTED_BY_ATTACH && cpu && has_python_frames(cpu))
        return;
    ARRAY_EACH (process, run->processes)
        if (process->engines & 1U << ENGINE_PTRACE) {
            run_warn(run,
                     "%s was sampled by ptrace, the last resort, which stops a thread for each "
                     "sample and "
                     "misses short ones. `vigil doctor` says how to get a better engine.",
                     process->name);
            return;
        }
}

/* The launcher has explained the command itself, and the agent its own limits. */
static void diagnose_heap(struct run *run)
{
    const struct run_process *unseen = NULL;
    const double peak = (double)run->heap.peak.bytes;

    if (peak > 64 << 10 && run->heap.peak.variance > peak * peak / 64)
        run_warn(run, "The heap is small beside the distance between samples, so its figures are "
                      "rough. --heap-rate 4KiB gives finer ones.");

    if (run->facts.mode == STARTED_BY_ATTACH) {
        if (run->processes.count &&
            (run->processes.items[0].own_heap || run->processes.items[0].heap_visible))
            return;
        run_warn(run, "An attached process has no agent, so there is no heap profile, only "
                      "resident memory. --inject loads one.");
        return;
    }
    ARRAY_EACH (process, run->processes)
        if (process->pid && !process->heap_visible && !process->own_heap &&
            process->ended - process->began > SHORTEST_WAIT_NOTED &&
            (!unseen || process->resident.anonymous > unseen->resident.anonymous))
            unseen = process;
    if (unseen && !run->warning_of[WARNING_NO_HEAP])
        run_warn(
            run,
            "%s ran without the agent, so its heap is not profiled, only its resident memory. "
            "Causes: --no-agent; a static, setuid or sanitized program; a seccomp filter that a "
            "static program set; a raw fork; system() after vigil_start or with a cleared "
            "environment.",
            unseen->name);
}

static void diagnose_event(struct run *run, const char *name, const struct profile *profile)
{
    const double total = (double)profile_total(profile, TIME_COLUMN);
    const double lost = (double)leaf_total(profile, FRAME_LOST);
    const double unsampled = (double)leaf_total(profile, FRAME_UNSAMPLED);
    const int64_t samples = profile_total(profile, SAMPLES_COLUMN);

    if (lost > total / 100)
        run_warn(run,
                 "%s of the %s are [lost], because the recorder fell behind. Give a longer period, "
                 "as in --event %s:PERIOD, or raise ulimit -l.",
                 format_percent(lost, total).text, name, name);
    else if (samples < FEWEST_USEFUL_SAMPLES && unsampled > 0)
        run_warn(run,
                 "%s %s gave too few samples (%s) to rank functions. Give a shorter period, as in "
                 "--event %s:PERIOD.",
                 format_count((int64_t)total).text, name, format_count(samples).text, name);
    else if (unsampled > total / 10)
        run_warn(run,
                 "%s of the %s are [unsampled]: each thread ends with part of a period left over. "
                 "Give a shorter period, as in --event %s:PERIOD.",
                 format_percent(unsampled, total).text, name, name);
}

void diagnose(struct run *run)
{
    const struct profile *cpu = run->profiles[RUN_CPU];

    diagnose_recording(run);
    if (cpu && !diagnose_thinness(run, cpu)) {
        diagnose_blind_spots(run, cpu);
        diagnose_stacks(run, cpu);
        diagnose_names(run, cpu);
    }
    diagnose_tracing(run, cpu);
    EACH_KIND (kind)
        if (is_event_kind(kind) && run->profiles[kind])
            diagnose_event(run, profile_kinds[kind].name, run->profiles[kind]);
    if (run->profiles[RUN_HEAP])
        diagnose_heap(run);
}
