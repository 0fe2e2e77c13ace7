#include "capture/sources/ptrace/ptrace.h"

#include "arch/machine.h"
#include "capture/accounts/cpu.h"
#include "capture/sources/ptrace/mending.h"
#include "capture/sources/ptrace/permission.h"
#include "capture/sources/thread_poller.h"
#include "capture/stacks/stacks.h"
#include "capture/tasks/discovery.h"

#include <errno.h>
#include <sys/ptrace.h>

/* A stop costs ten times what another engine's sample does. */
#define SHORTEST_PERIOD (4 * MILLISECOND)
#define LONGEST_EXEC SECOND

static void interrupt(struct capture *capture, struct thread *thread, int64_t now)
{
    const int64_t run_before = thread->run_when_traced;
    struct task_stat stat;

    /* Only a running thread is stopped, so that sleeps are left alone. */
    if (!thread_read_schedule(thread) || thread->schedule.run == run_before ||
        !proc_stat(thread->process->pid, thread->tid, &stat) || stat.state != 'R' ||
        stat.is_ending || !discovery_review(capture, thread, &stat, now) ||
        !ptrace_may_stop(capture, thread, &stat))
        return;
    if (ptrace(PTRACE_SEIZE, thread->tid, NULL, SEIZE_OPTIONS) == 0) {
        thread->is_being_stopped = ptrace(PTRACE_INTERRUPT, thread->tid, NULL, NULL) == 0;
    } else if (errno != ESRCH && proc_stat(thread->process->pid, thread->tid, &stat) &&
               !stat.is_ending) {
        capture_warn(
            capture, "cannot trace",
            "No engine can sample %s, so its time is [unsampled]: ptrace is refused too. It may "
            "be setuid or under a debugger; `vigil doctor` shows what this host allows.",
            thread->process->name);
    }
}

int64_t ptrace_interrupt(struct capture *capture, int64_t now)
{
    const int64_t period = MAX(capture->cpu_period, SHORTEST_PERIOD);
    const struct tree *tree = capture->tree;
    bool any_traced = false;

    for (size_t i = tree->threads.count; i-- > 0;) {
        struct thread *thread = i < tree->threads.count ? tree->threads.items[i] : NULL;

        any_traced |= thread && thread->is_traced;
        if (thread && thread->is_traced && !thread->is_being_stopped && !thread->gone_at &&
            !mending_is_under_way(thread->tid))
            interrupt(capture, thread, now);
    }
    if (!any_traced)
        return INT64_MAX;
    return now + period * 3 / 4 + (int64_t)(hash_mix((uint64_t)now) % (uint64_t)(period / 2));
}

/* A sample weighs the CPU time since the last. After a long gap it speaks only for the end. */
static void sample(struct capture *capture, struct thread *thread,
                   const struct registers *registers)
{
    const int64_t heaviest = 25 * MAX(capture->cpu_period, SHORTEST_PERIOD);
    const struct unwound *unwound = stacks_unwind_in_place(capture->stacks, thread, registers);

    if (!unwound || !thread_read_schedule(thread))
        return;
    unwound = runtimes_merge(capture, thread, MOMENT_AT_REST, unwound);

    const int64_t weight = MIN(thread->schedule.run - thread->run_when_traced,
                               thread->schedule.run - thread->cpu_accounted);

    thread->run_when_traced = thread->schedule.run;
    if (weight > 0)
        accounts_add_sample(
            capture, thread,
            &(struct cpu_sample){clock_now(),
                                 stacks_add(capture->stacks, thread->process, unwound, 0),
                                 MIN(weight, heaviest), ENGINE_PTRACE});
}

void ptrace_handle_stop(struct capture *capture, pid_t tid, int stop)
{
    const bool is_exec = stop >> 8 == PTRACE_EVENT_EXEC;
    unsigned long seized = (unsigned long)tid;
    struct stopped_thread state;
    const bool is_native = machine_read_stopped(tid, &state);

    /* An exec gives a thread the id of its process. */
    if (is_exec)
        ptrace(PTRACE_GETEVENTMSG, tid, NULL, &seized);

    struct thread *thread = capture ? tree_thread(capture->tree, (pid_t)seized) : NULL;

    if (thread && thread->is_traced && is_native && !is_exec)
        sample(capture, thread, &state.registers);
    /* Its exec may have to be made again, and must not meet a tracer then. */
    if (thread && is_exec && mending_has_lost_rights(tid))
        thread->process->tracing.untouched_until = thread->schedule.run + LONGEST_EXEC;
    if (thread)
        thread->is_being_stopped = false;
    mending_handle_stop(tid, stop, is_native ? &state : NULL);
}
