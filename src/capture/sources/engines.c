#include "capture/sources/engines.h"

#include "capture/round.h"
#include "capture/sources/channel.h"
#include "capture/sources/counters.h"
#include "capture/sources/perf.h"
#include "wire/preload.h"

#include <stdio.h>

/* The CPU time after which a thread whose engine is silent is given to ptrace. */
#define SILENCE_LIMIT (30 * MILLISECOND)

static bool may_use(const struct capture *capture, enum engine_kind engine)
{
    return capture_wants(capture, PROFILE_CPU | PROFILE_WALL) &&
           (capture->options.engine == ENGINE_NONE || capture->options.engine == engine);
}

static void start_perf(struct capture *capture, bool from_exec, struct error *refusal)
{
    const struct perf_source clock = {PERF_TYPE_SOFTWARE,
                                      PERF_COUNT_SW_TASK_CLOCK,
                                      capture->cpu_period,
                                      .follows_tasks = true,
                                      .most_per_round =
                                          (unsigned)(LONGEST_ROUND / capture->cpu_period) + 1,
                                      .rivals = counters_wanted(capture)};
    pid_list tids = {0};

    ARRAY_EACH (thread, capture->tree->threads)
        ARRAY_PUSH(tids, (*thread)->tid);
    capture->perf = perf_open(&tids, &clock, from_exec, refusal);
    ARRAY_FREE(tids);
    ARRAY_EACH (process, capture->tree->processes)
        (*process)->has_perf = capture->perf;
}

bool engines_start(struct capture *capture, bool from_exec, struct error *error)
{
    const enum engine_kind asked = capture->options.engine;
    struct error refusal = {""};

    if (may_use(capture, ENGINE_PERF))
        start_perf(capture, from_exec, &refusal);
    if (!counters_start(capture, from_exec, error))
        return false;
    if (!capture_wants(capture, PROFILE_CPU | PROFILE_WALL))
        return true;
    if (asked == ENGINE_PERF && !capture->perf)
        return FAIL(error, "%s; leave out --engine to use another", refusal.text);
    if (asked == ENGINE_TIMER && !capture->channel)
        return FAIL(
            error,
            "the timer engine needs the agent, which cannot be loaded here; leave out --engine");

    const enum engine_kind chosen = capture->perf ? ENGINE_PERF
                                    : capture->channel && may_use(capture, ENGINE_TIMER)
                                        ? ENGINE_TIMER
                                        : ENGINE_PTRACE;

    if (chosen == ENGINE_TIMER)
        channel_start_timers(capture->channel);
    capture_add(capture, (struct record){
                             RECORD_ENGINE, capture->origin,
                             .engine = {chosen, !capture->perf || perf_sees_kernel(capture->perf),
                                        refusal.text}});
    return true;
}

/* An engine may be blind to the kernel, or hold its sample until a long call returns. So only user
 * time without a sample counts as silence. */
static bool is_silent(struct capture *capture, struct thread *thread)
{
    const int64_t limit = SILENCE_LIMIT + 4 * capture->cpu_period;
    struct task_stat stat;

    if (thread->schedule.run - thread->run_at_sample < limit ||
        !proc_stat(thread->process->pid, thread->tid, &stat))
        return false;
    if (!thread->user_when_suspected)
        thread->user_when_suspected = stat.user + 1;
    return stat.user - thread->user_when_suspected >= limit;
}

/* A large program takes a while to load before its agent can say hello. */
static bool may_yet_get_timers(const struct capture *capture, const struct thread *thread)
{
    char program[32];

    snprintf(program, sizeof program, "/proc/%d/exe", thread->process->pid);
    return capture->channel && may_use(capture, ENGINE_TIMER) && !thread->process->image &&
           thread->schedule.run - thread->run_at_sample < 2 * SILENCE_LIMIT &&
           preload_fit(program) == PRELOAD_FITS;
}

void engines_watch(struct capture *capture, struct thread *thread)
{
    const struct process *process = thread->process;
    const bool is_served = process->has_perf || process->has_timers;

    if (thread->is_traced || !capture_wants(capture, PROFILE_CPU | PROFILE_WALL) ||
        (is_served ? !is_silent(capture, thread) : may_yet_get_timers(capture, thread)))
        return;
    if (is_served)
        capture_warn(
            capture, "silent engine",
            "The %s engine delivered nothing while a thread of %s used the CPU%s; %s.",
            process->has_timers ? "timer" : "perf", process->name,
            process->has_timers ? " (it may have blocked or reset SIGURG behind libc's back)" : "",
            may_use(capture, ENGINE_PTRACE) ? "ptrace took over"
                                            : "leave out --engine to let another take over");
    if (process->has_perf && !perf_has_sampled(capture->perf) && capture->channel &&
        may_use(capture, ENGINE_TIMER))
        channel_start_timers(capture->channel);
    thread->is_traced = may_use(capture, ENGINE_PTRACE);
    thread->run_when_traced = thread->schedule.run;
}
