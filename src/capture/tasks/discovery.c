#include "capture/tasks/discovery.h"

#include "base/duty.h"
#include "capture/sources/perf/perf.h"
#include "capture/stacks/stacks.h"

#include <unistd.h>

#define BLIND_SCAN_INTERVAL (5 * MILLISECOND)
#define BACKUP_SCAN_INTERVAL (250 * MILLISECOND)

/* Scans take at most one part in this many of the recorder's time. */
enum { SCAN_DUTY = 100 };
enum { CROWD = 64, MOST_GLANCED = 64 };

static void discover_thread(struct capture *capture, struct process *process, pid_t tid)
{
    struct task_stat stat;

    if (!tree_thread(capture->tree, tid) && proc_stat(process->pid, tid, &stat) && !stat.is_ending)
        thread_rename(capture, thread_begin(capture, process, tid, MIN(stat.born, clock_now())),
                      stat.name);
}

void discover_threads(struct capture *capture, struct process *process)
{
    pid_list tids = {0};

    proc_add_threads(process->pid, &tids);
    ARRAY_EACH (tid, tids)
        discover_thread(capture, process, *tid);
    ARRAY_FREE(tids);
}

static bool has_living_thread(pid_t pid)
{
    pid_list tids = {0};
    struct task_stat stat;
    bool found = false;

    proc_add_threads(pid, &tids);
    for (size_t i = 0; i < tids.count && !found; i++)
        found = proc_stat(pid, tids.items[i], &stat) && !stat.is_ending;
    ARRAY_FREE(tids);
    return found;
}

struct process *discover_process(struct capture *capture, pid_t pid, const struct process *parent)
{
    struct task_stat stat;

    /* A process whose first thread has ended looks like a zombie. One whose threads are all ending
     * may have been accounted for already. */
    if (!proc_stat(pid, 0, &stat) || (stat.is_ending && !has_living_thread(pid)))
        return NULL;

    struct process *process =
        process_begin(capture, pid, parent, false, MIN(stat.born, clock_now()));

    process->stack_start = stat.stack_start;
    process->stack_start_read_at = clock_now();
    if (parent && parent->stack_start == stat.stack_start)
        process_share_sight(capture, process, parent);
    process_rename(capture, process, stat.name);
    if (!stat.is_ending)
        thread_begin(capture, process, pid, MIN(stat.born, clock_now()));
    discover_threads(capture, process);
    return process;
}

static void discover_among(struct capture *capture, pid_list *pids, const struct process *parent,
                           const struct map *except)
{
    ARRAY_EACH (pid, *pids)
        if (*pid != getpid() && !map_get(except, (uint64_t)*pid) &&
            !tree_process(capture->tree, *pid))
            discover_process(capture, *pid, parent);
    ARRAY_FREE(*pids);
}

void discover_all(struct capture *capture)
{
    /* The array grows as it goes, so that grandchildren are found too. */
    for (size_t i = 0; i < capture->tree->processes.count; i++) {
        struct process *process = capture->tree->processes.items[i];
        pid_list children = {0};

        discover_threads(capture, process);
        ARRAY_EACH (thread, process->threads)
            proc_add_children(process->pid, (*thread)->tid, &children);
        discover_among(capture, &children, process, &(struct map){0});
    }
}

void discovery_note_strangers(struct discovery *discovery)
{
    pid_list children = {0};

    proc_add_children(getpid(), getpid(), &children);
    ARRAY_EACH (child, children)
        map_put(&discovery->strangers, (uint64_t)*child, true);
    ARRAY_FREE(children);
}

void discover_orphans(struct capture *capture, const struct discovery *discovery)
{
    pid_list orphans = {0};

    if (capture->mode == STARTED_BY_RUN)
        proc_add_children(getpid(), getpid(), &orphans);
    discover_among(capture, &orphans, NULL, &discovery->strangers);
}

bool is_everything_reported(const struct tree *tree)
{
    ARRAY_EACH (process, tree->processes)
        if (!(*process)->has_perf && (!(*process)->image || (*process)->has_agent_left))
            return false;
    return tree->processes.count > 0;
}

/* If it stands still, nothing was born. 0 if it is not known. */
static int64_t read_newest_pid(void)
{
    char load[128];

    return proc_read(load, sizeof load, "/proc/loadavg") ? strtol(strrchr(load, ' '), NULL, 10) : 0;
}

/* Scans of a crowd are seconds apart. In between, the system's newest tasks are asked whose they
 * are. */
static void glance_at_newest(struct capture *capture, struct discovery *discovery, int64_t now)
{
    const int64_t began = duty_begin(), newest = read_newest_pid();
    char status[STATUS_SIZE];

    for (pid_t id = (pid_t)MAX(discovery->last_glanced, newest - MOST_GLANCED) + 1; id <= newest;
         id++) {
        if (tree_thread(capture->tree, id) ||
            !proc_read(status, sizeof status, "/proc/%d/status", id))
            continue;

        const pid_t pid = (pid_t)proc_field(status, "Tgid");
        struct process *process = tree_process(capture->tree, pid);
        const struct process *parent =
            tree_process(capture->tree, (pid_t)proc_field(status, "PPid"));

        if (process)
            discover_thread(capture, process, id);
        else if (parent && pid != getpid())
            discover_process(capture, pid, parent);
    }
    discovery->last_glanced = newest;
    discovery->next_glance = duty_due(now, began, SCAN_DUTY);
}

void discovery_poll(struct capture *capture, struct discovery *discovery, int64_t now)
{
    if (capture->tree->threads.count > CROWD && now >= discovery->next_glance &&
        !is_everything_reported(capture->tree))
        glance_at_newest(capture, discovery, now);
    if (now < discovery->next_scan ||
        (now < discovery->next_backup_scan && is_everything_reported(capture->tree)))
        return;

    const int64_t began = duty_begin(), last_pid = read_newest_pid();

    if (last_pid != discovery->last_pid || !last_pid || !capture->tree->processes.count) {
        discover_orphans(capture, discovery);
        discover_all(capture);
    }
    discovery->last_pid = last_pid;
    discovery->next_scan = MAX(now + BLIND_SCAN_INTERVAL, duty_due(now, began, SCAN_DUTY));
    discovery->next_backup_scan = now + BACKUP_SCAN_INTERVAL;
}

bool discovery_review(struct capture *capture, struct thread *thread, const struct task_stat *stat,
                      int64_t now)
{
    struct process *process = thread->process;
    const bool execs_are_reported = process->has_perf && perf_sees_every_cpu(capture->perf);
    const bool has_execed = !execs_are_reported && process->stack_start && stat->stack_start &&
                            stat->stack_start != process->stack_start;

    if (has_execed) {
        process_exec(capture, process, stat->name, now);
        process->stack_start_read_at = clock_now();
    } else if (!execs_are_reported && !stat->is_executing) {
        thread_rename(capture, thread, stat->name);
    }
    if (!execs_are_reported && stat->stack_start)
        process->stack_start = stat->stack_start;
    return !has_execed;
}

void discover_image(struct capture *capture, struct process *process)
{
    struct thread *first = tree_thread(capture->tree, process->pid);
    struct task_stat stat;

    if (first && proc_stat(process->pid, process->pid, &stat))
        discovery_review(capture, first, &stat, clock_now());
    discover_threads(capture, process);
    if (!process->has_perf && !process->image)
        process_read_maps(process);
}

void discovery_end_thread(struct capture *capture, struct thread *thread, int64_t time)
{
    struct process *process = thread->process;

    if (process->threads.count == 1 && !process->has_perf && !process->has_ended)
        discover_threads(capture, process);
    if (process->threads.count == 1)
        process_end(capture, process, time);
    else
        thread_end(capture, thread, time);
}

static struct process *find_foreign_process(const struct tree *tree, uint64_t pid_namespace,
                                            pid_t local_pid)
{
    for (size_t i = tree->processes.count; i-- > 0;) {
        struct process *process = tree->processes.items[i];
        const uint64_t found = pid_namespace ? proc_pid_namespace(process->pid) : 0;

        if ((!found || found == pid_namespace) &&
            proc_status_field(process->pid, process->pid, "NSpid") == local_pid)
            return process;
    }
    return NULL;
}

struct process *discover_foreign_process(struct capture *capture, uint64_t pid_namespace,
                                         pid_t local_pid)
{
    struct process *process = find_foreign_process(capture->tree, pid_namespace, local_pid);

    if (process)
        return process;
    discover_all(capture);
    return find_foreign_process(capture->tree, pid_namespace, local_pid);
}

struct thread *known_foreign_thread(const struct process *process, pid_t local_tid)
{
    ARRAY_EACH (each, process->threads) {
        struct thread *thread = *each;

        if (!thread->local_tid)
            thread->local_tid = (pid_t)proc_status_field(process->pid, thread->tid, "NSpid");
        if (thread->local_tid == local_tid)
            return thread;
    }
    return NULL;
}

struct thread *discover_foreign_thread(struct capture *capture, struct process *process,
                                       pid_t local_tid)
{
    struct thread *thread = known_foreign_thread(process, local_tid);

    if (thread)
        return thread;
    discover_threads(capture, process);
    return known_foreign_thread(process, local_tid);
}
