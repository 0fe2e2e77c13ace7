/* Records CPU samples, and reconciles them with the kernel's accounts: time that was used but not
 * sampled is recorded as [kernel], [lost] or [unsampled], as near its owner as is known.
 *
 * It reads no clock itself. `total` and `system` are readings of a process's CPU time since its
 * birth, or -1 if they could not be had. */
#ifndef VIGIL_CAPTURE_ACCOUNTS_CPU_H
#define VIGIL_CAPTURE_ACCOUNTS_CPU_H

#include "capture/sources/thinning.h"
#include "capture/tasks/tree.h"

struct accounts {
    int64_t accounted, shown_as_kernel;
    int64_t thread_balance; /* what the threads that timers saw to their end lack, in sum */
    struct stretch {
        int64_t from, to;
    } busy, longest_busy; /* in which samples came without a pause */
    int64_t lost;         /* reported lost, and not yet placed */
    /* Sums over the processes that have ended. `likely` also trusts their last samples. */
    int64_t used, likely, system;
    int64_t ended_processes;
    bool has_unknown_end; /* One was gone before its clock could be read for the last time. */
    struct process_record last_ended;
    char last_name[NAME_SIZE];
    struct thinning thinning;
};

struct cpu_sample {
    int64_t time, stack, weight;
    enum engine_kind engine;
    bool in_kernel;
};

void accounts_add_sample(struct capture *capture, struct thread *thread,
                         const struct cpu_sample *sample);
/* Whether the engine that serves the process is blind to time in the kernel. */
bool accounts_hide_kernel(const struct capture *capture, const struct process *process);

/* How much of a thread's CPU time lies between two of its samples. */
static inline int64_t accounts_sample_step(const struct capture *capture)
{
    return MAX(MAX(capture->cpu_period, capture->kernel_tick), capture->accounts->thinning.step);
}

/* How late a sample may come. A timer's waits for the end of a system call. */
static inline int64_t accounts_sample_delay(const struct process *process)
{
    /* ptrace can miss several short bursts of work in a row, and its next sample stands for them.
     */
    if (process->record.engines & 1 << ENGINE_PTRACE && !process->has_timers)
        return 50 * MILLISECOND;
    return process->has_timers ? 2 * SECOND : 0;
}

/* For a process that ran before the recording began. */
void accounts_start_from(struct process *process, int64_t total, int64_t system);
/* The process's own word for its total. */
void accounts_report(struct process *process, int64_t cpu_time);
/* Before an image's timers start, none of its time can have been sampled. */
void accounts_settle_start(struct capture *capture, struct process *process, int64_t cpu_time,
                           int64_t time);

/* For a reading made `delay` after the last sample that was added could have been taken. Returns
 * whether the samples lack enough for accounts_settle to be called. */
bool accounts_review(const struct capture *capture, struct process *process, int64_t total,
                     int64_t delay);
void accounts_settle(struct capture *capture, struct process *process, int64_t system,
                     int64_t delay, int64_t now);

void accounts_end_thread(struct capture *capture, struct thread *thread, int64_t time);
void accounts_end_process(struct capture *capture, struct process *process, int64_t total,
                          int64_t system, int64_t time);

/* After every process has ended. `end` comes with what the kernel charged to the reaped and the
 * living, or with zeros, and leaves with the best figures that there are. */
void accounts_close(struct capture *capture, struct end_record *end, int64_t time);

#endif
