#include "capture/sources/clock_poller.h"

#include "capture/accounts/cpu.h"

#define SETTLEMENT_INTERVAL (20 * MILLISECOND)

enum { TASKS_PER_INTERVAL = 50 };

/* -1 if the process is gone. */
static int64_t system_time(pid_t pid)
{
    struct task_stat stat;

    return proc_stat(pid, 0, &stat) ? stat.system : -1;
}

void clocks_start_from_now(struct process *process)
{
    accounts_start_from(process, process_cpu_time(process->pid), system_time(process->pid));
}

int64_t clocks_poll(struct capture *capture, int64_t now)
{
    const struct tree *tree = capture->tree;

    ARRAY_EACH (each, tree->processes) {
        struct process *process = *each;
        const int64_t total = process->cpu.is_final ? -1
                              : process->rest.clock ? process->rest.clock
                                                    : process_cpu_time(process->pid);
        const int64_t delay = clock_now() - now;

        if (total >= 0 && accounts_review(capture, process, total, delay))
            accounts_settle(capture, process, system_time(process->pid), delay, now);
    }
    return now + SETTLEMENT_INTERVAL * (1 + (int64_t)tree->threads.count / TASKS_PER_INTERVAL);
}

/* A process that is not yet reaped can still be read, with the time that its exit took. */
void clocks_end_process(struct capture *capture, struct process *process, int64_t time)
{
    const int64_t total = process_cpu_time(process->pid);

    accounts_end_process(capture, process, total, total < 0 ? -1 : system_time(process->pid), time);
}
