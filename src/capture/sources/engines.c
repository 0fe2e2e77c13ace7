#include "capture/sources/engines.h"

#include "capture/accounts/cpu.h"
#include "capture/round.h"
#include "capture/sources/channel.h"
#include "capture/sources/counters.h"
#include "capture/sources/perf/perf.h"
#include "capture/sources/ptrace/permission.h"
#include "capture/stacks/stacks.h"
#include "capture/tasks/discovery.h"
#include "wire/preload.h"

#include <stdio.h>
#include <sys/utsname.h>

/* The user time after which a thread whose engine is silent is given to the next. */
#define SILENCE_LIMIT (30 * MILLISECOND)
/* The CPU time that a program may take to load before perf, or else ptrace, stands in for its
 * agent.
 */
#define PATIENCE_OF_PERF (10 * MILLISECOND)
#define PATIENCE_OF_PTRACE (60 * MILLISECOND)

static bool may_use(const struct capture *capture, enum engine_kind engine)
{
    return capture_wants(capture, PROFILE_CPU | PROFILE_WALL) &&
           (capture->options.engine == ENGINE_NONE || capture->options.engine == engine);
}

/* Older kernels send a CPU timer's signal from the tick, where it can interrupt a system call. */
static bool are_timers_harmless(void)
{
    struct utsname system;
    char *at = system.release;

    uname(&system);

    const long major = strtol(at, &at, 10), minor = *at ? strtol(at + 1, NULL, 10) : 0;

    return major * 100 + minor >= FIRST_KERNEL_WITH_DEFERRED_TIMERS;
}

static bool may_use_timers(const struct capture *capture)
{
    return capture->channel && !capture->options.injects && may_use(capture, ENGINE_TIMER) &&
           (capture->options.engine == ENGINE_TIMER || are_timers_harmless());
}

static bool do_timers_come_first(const struct capture *capture)
{
    const double tick_rate = (double)SECOND / (double)capture->kernel_tick;

    return may_use_timers(capture) && capture->options.cpu_hz <= MAX(tick_rate, DEFAULT_HZ) &&
           (capture->mode == STARTED_BY_RUN || capture->options.agent_sees_threads);
}

static void record_engine(struct capture *capture, enum engine_kind first, const char *refusal)
{
    capture_add(capture,
                (struct record){
                    RECORD_ENGINE, capture->origin,
                    .engine = {first, !capture->perf || perf_sees_kernel(capture->perf), refusal}});
}

static void start_perf(struct capture *capture, const pid_list *tids, enum branch_start start,
                       struct error *refusal)
{
    const struct perf_source clock = {PERF_TYPE_SOFTWARE,
                                      PERF_COUNT_SW_TASK_CLOCK,
                                      capture->cpu_period,
                                      .follows_tasks = true,
                                      .has_kernel_frames = true,
                                      .most_per_round =
                                          (unsigned)(LONGEST_ROUND / capture->cpu_period) + 1,
                                      .rivals = counters_wanted(capture)};

    capture->perf = perf_open(tids, &clock, start, refusal);
    capture->is_perf_refused = !capture->perf;
    if (capture->channel && !capture->perf)
        channel_offer_perf(capture->channel, false);
}

static void start_perf_on_tree(struct capture *capture, enum branch_start start,
                               struct error *refusal)
{
    pid_list tids = {0};

    ARRAY_EACH (thread, capture->tree->threads)
        ARRAY_PUSH(tids, (*thread)->tid);
    start_perf(capture, &tids, start, refusal);
    ARRAY_FREE(tids);
    ARRAY_EACH (process, capture->tree->processes)
        (*process)->has_perf = capture->perf && perf_follows_trees(capture->perf);
    if (capture->perf && capture->options.engine == ENGINE_PERF)
        perf_read_kernel_names(capture->perf);
}

bool engines_start(struct capture *capture, const char *program, struct error *error)
{
    const enum engine_kind asked = capture->options.engine;
    const bool are_timers_first = do_timers_come_first(capture);
    struct error refusal = {""};

    if (may_use(capture, ENGINE_PERF) &&
        (!are_timers_first || (program && preload_fit(program) != PRELOAD_FITS)))
        start_perf_on_tree(capture, program ? FROM_EXEC : FROM_NOW, &refusal);
    if (!counters_start(capture, program, error))
        return false;
    if (!capture_wants(capture, PROFILE_CPU | PROFILE_WALL))
        return true;
    if (asked == ENGINE_PERF && !capture->perf)
        return FAIL(error, "%s; leave out --engine to use another", refusal.text);
    if (asked == ENGINE_TIMER && !may_use_timers(capture))
        return FAIL(
            error,
            "the timer engine needs the agent, which cannot be loaded here; leave out --engine");
    if (may_use_timers(capture))
        channel_start_timers_for_interpreters(capture->channel);
    if (are_timers_first || (!capture->perf && may_use_timers(capture))) {
        channel_start_timers(capture->channel);
        channel_offer_perf(capture->channel,
                           may_use(capture, ENGINE_PERF) && !capture->is_perf_refused);
    }
    record_engine(capture,
                  capture->perf             ? ENGINE_PERF
                  : may_use_timers(capture) ? ENGINE_TIMER
                                            : ENGINE_PTRACE,
                  refusal.text);
    return true;
}

static bool follow(struct capture *capture, pid_t tid, enum branch_start start)
{
    struct error refusal = {""};

    if (!may_use(capture, ENGINE_PERF) || capture->is_perf_refused)
        return false;
    if (!capture->perf) {
        start_perf(capture, &(pid_list){0}, start, &refusal);
        record_engine(capture, ENGINE_TIMER, refusal.text);
    }
    return capture->perf && perf_follow(capture->perf, tid, start);
}

static void follow_process(struct capture *capture, struct process *process)
{
    bool is_followed = false;

    discover_threads(capture, process);
    ARRAY_EACH (thread, process->threads)
        is_followed |= follow(capture, (*thread)->tid, FROM_NOW);
    if ((process->has_perf = is_followed) && !process->image)
        process_read_maps(process);
}

void engines_leave_to_timers(struct capture *capture, struct process *process)
{
    ARRAY_EACH (thread, process->threads) {
        (*thread)->is_traced = (*thread)->is_left_to_perf = (*thread)->is_left_to_ptrace = false;
        (*thread)->accounted_at_sample = (*thread)->cpu_accounted;
    }
    if (process->has_perf && perf_leave_alone(capture->perf, process->pid))
        process->has_perf = false;
}

/* NULL unless the sender has such a child. */
static struct process *find_borrower(struct capture *capture, const struct thread *sender,
                                     pid_t pid, int64_t time)
{
    const struct process *parent = sender->process;
    struct task_stat stat;

    if (parent->is_foreign) {
        pid_list children = {0};
        const pid_t local = pid;

        pid = 0;
        proc_add_children(parent->pid, sender->tid, &children);
        ARRAY_EACH (child, children)
            pid = proc_status_field(*child, *child, "NSpid") == local ? *child : pid;
        ARRAY_FREE(children);
    }
    if (pid <= 0 || !proc_stat(pid, pid, &stat) || stat.parent != parent->pid)
        return NULL;

    struct process *child = process_begin(capture, pid, parent, true, time);

    thread_begin(capture, child, pid, time);
    return child;
}

void engines_provide_perf(struct capture *capture, struct thread *sender,
                          const struct perf_request_message *request, int64_t time)
{
    struct process *process = request->borrower
                                  ? find_borrower(capture, sender, (pid_t)request->borrower, time)
                                  : sender->process;

    if (!process || process->has_perf)
        return;
    if (request->need == PERF_FOR_PROCESS)
        follow_process(capture, process);
    else
        follow(capture, request->borrower ? process->pid : sender->tid,
               request->need == PERF_FOR_NEXT_PROGRAM ? FROM_EXEC : FROM_CHILDS_EXEC);
}

/* An engine may be blind to the kernel, or hold its sample until a long call returns. So only user
 * time without a sample counts as silence. */
static bool is_silent(struct capture *capture, struct thread *thread)
{
    const int64_t limit = SILENCE_LIMIT + 4 * accounts_sample_step(capture);
    struct task_stat stat;

    if (thread->schedule.run - thread->run_at_sample <
            3 * MAX(capture->cpu_period, capture->kernel_tick) ||
        !proc_stat(thread->process->pid, thread->tid, &stat))
        return false;
    if (!thread->user_when_suspected)
        thread->user_when_suspected = stat.user + 1;
    return stat.user - thread->user_when_suspected >= limit;
}

/* A large program takes a while to load before its agent can say hello. */
static bool may_yet_get_timers(const struct capture *capture, const struct thread *thread)
{
    const int64_t patience = may_use(capture, ENGINE_PERF) && !capture->is_perf_refused
                                 ? PATIENCE_OF_PERF
                                 : PATIENCE_OF_PTRACE;
    char program[32];

    snprintf(program, sizeof program, "/proc/%d/exe", thread->process->pid);
    return may_use_timers(capture) && !thread->process->image &&
           thread->process->threads.count == 1 &&
           thread->schedule.run - thread->run_at_sample < patience &&
           preload_fit(program) != PRELOAD_STATIC;
}

static void warn_of_silence(struct capture *capture, const struct thread *thread,
                            const char *remedy)
{
    const struct process *process = thread->process;
    const bool is_timer = process->has_timers && !thread->is_left_to_perf;

    capture_warn(capture, "silent engine",
                 "The %s engine delivered nothing while a thread of %s used the CPU%s; %s.",
                 is_timer ? "timer" : "perf", process->name,
                 is_timer ? " (it may have blocked or reset SIGURG behind libc's back)" : "",
                 remedy);
}

/* Returns false if perf has had its turn, or cannot have one. */
static bool hand_to_perf(struct capture *capture, struct thread *thread)
{
    struct process *process = thread->process;

    if (!process->has_perf && !process->has_timers) {
        follow_process(capture, process);
        return process->has_perf;
    }
    if (thread->is_left_to_perf || !follow(capture, thread->tid, FROM_NOW))
        return false;
    if (process->has_timers)
        warn_of_silence(capture, thread, "perf took over");
    thread->is_left_to_perf = true;
    thread->run_at_sample = thread->schedule.run;
    thread->user_when_suspected = 0;
    return true;
}

static bool follows_lone_threads(const struct capture *capture, const struct process *process)
{
    return capture->perf && !perf_follows_trees(capture->perf) && !process->has_timers;
}

/* ptrace takes a thread for which perf has no room, or delivers nothing. */
static void watch_lone_thread(struct capture *capture, struct thread *thread)
{
    if (thread->is_traced ||
        thread->schedule.run <= MAX(thread->run_when_traced, thread->run_at_sample))
        return;
    thread->run_when_traced = thread->schedule.run;
    if (!perf_follow_running(capture->perf, thread) || is_silent(capture, thread))
        thread->is_traced = thread->is_left_to_ptrace = may_use(capture, ENGINE_PTRACE);
}

/* By the time that a sample of perf's is read, an interpreter's frames have moved on. */
static void leave_interpreter_to_ptrace(struct capture *capture, struct thread *thread)
{
    struct process *process = thread->process;

    if (!(process->has_perf || follows_lone_threads(capture, process)) || process->has_timers ||
        process->tracing.is_left_alone || !runtimes_interpret(capture, process))
        return;

    const char *obstacle =
        may_use(capture, ENGINE_PTRACE) ? ptrace_find_obstacle(thread) : "--engine rules it out";

    if ((process->tracing.is_left_alone = obstacle))
        capture_warn(capture, "interpreter under perf",
                     "The CPU samples of %s have no Python frames, which perf cannot take. Timers "
                     "can, under `vigil run`. So could ptrace, but %s.",
                     process->name, obstacle);
    thread->is_traced = thread->is_left_to_ptrace = !obstacle;
    thread->run_when_traced = MAX(thread->run_when_traced, thread->cpu_accounted);
}

void engines_watch(struct capture *capture, struct thread *thread)
{
    const struct process *process = thread->process;
    const bool is_served = process->has_perf || process->has_timers;

    if (!thread->is_traced && may_use(capture, ENGINE_PERF))
        leave_interpreter_to_ptrace(capture, thread);
    if (follows_lone_threads(capture, process)) {
        watch_lone_thread(capture, thread);
        return;
    }
    if (thread->is_traced || !capture_wants(capture, PROFILE_CPU | PROFILE_WALL) ||
        (is_served ? !is_silent(capture, thread) : may_yet_get_timers(capture, thread)) ||
        hand_to_perf(capture, thread))
        return;
    if (is_served)
        warn_of_silence(capture, thread,
                        may_use(capture, ENGINE_PTRACE)
                            ? "ptrace took over"
                            : "leave out --engine to let another take over");
    if (process->has_perf && !perf_has_sampled(capture->perf) && may_use_timers(capture))
        channel_start_timers(capture->channel);
    thread->is_traced = may_use(capture, ENGINE_PTRACE);
    thread->run_when_traced = thread->schedule.run;
}
