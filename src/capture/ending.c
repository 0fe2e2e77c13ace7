#include "capture/ending.h"

#include "capture/sources/channel.h"

#define LONGEST_SETTLING (30 * MILLISECOND)
#define TIME_TO_LEAVE MILLISECOND /* on a CPU */
#define LONGEST_FORK (500 * MILLISECOND)

static bool has_descendants(struct recorder *recorder)
{
    discover_orphans(&recorder->capture, &recorder->rounds.discovery);
    return recorder->tree.processes.count > 0;
}

static bool is_survivor(const struct capture *capture, const struct process *process,
                        struct task_stat *stat)
{
    const bool is_exiting_owner =
        capture->mode == STARTED_BY_LIBRARY && process->pid == (pid_t)capture->tree->root;

    return !is_exiting_owner && !process->has_ended && proc_stat(process->pid, 0, stat) &&
           !stat->is_ending;
}

/* Only under `vigil run` do orphans come to the recorder. Elsewhere a daemon is unknown until it
 * has had a CPU and said hello. */
static void let_forks_finish(struct recorder *recorder)
{
    struct capture *capture = &recorder->capture;

    if (capture->mode == STARTED_BY_RUN || !capture->channel)
        return;
    for (const int64_t deadline = clock_now() + LONGEST_FORK;
         channel_has_forks_under_way(capture->channel) && clock_now() < deadline;)
        supervisor_wait(recorder, round_run(capture, &recorder->rounds));
    round_handle_events(capture, &recorder->rounds, clock_now());
}

/* The process that called vigil_start waits in its exit for one of two answers. */
static void answer_exiting_owner(struct recorder *recorder)
{
    struct capture *capture = &recorder->capture;
    struct task_stat stat;

    capture->owner_is_exiting = false;
    recorder->end.ending = ENDING_UNKNOWN;
    let_forks_finish(recorder);
    discover_all(capture);
    ARRAY_EACH (process, recorder->tree.processes)
        if (capture->options.wait && is_survivor(capture, *process, &stat)) {
            channel_release_owner(capture->channel);
            return;
        }
    capture->stop_requested = true;
}

static bool has_late_orphan(struct recorder *recorder)
{
    let_forks_finish(recorder);
    return recorder->tree.processes.count > 0;
}

bool ending_has_come(struct recorder *recorder)
{
    const struct capture *capture = &recorder->capture;

    if (capture->owner_is_exiting)
        answer_exiting_owner(recorder);
    if (capture->mode != STARTED_BY_RUN && recorder->end.ending == ENDING_LEFT_RUNNING &&
        !tree_process(capture->tree, (pid_t)capture->tree->root)) {
        recorder->end.ending = ENDING_UNKNOWN;
        let_forks_finish(recorder);
    }
    if (capture->stop_requested || recorder->was_interrupted)
        return true;
    return recorder->end.ending != ENDING_LEFT_RUNNING &&
           !(capture->options.wait && (recorder->tree.processes.count ||
                                       has_descendants(recorder) || has_late_orphan(recorder)));
}

/* `clocks` has the CPU time of each when it was first seen running, plus one. */
static bool is_any_descendant_unsettled(struct recorder *recorder, struct map *clocks)
{
    struct task_stat stat;
    bool is_any = false;

    if (has_descendants(recorder))
        discover_all(&recorder->capture);
    ARRAY_EACH (each, recorder->tree.processes) {
        const pid_t pid = (*each)->pid;
        const int64_t used = process_cpu_time(pid) + 1;

        if (!proc_stat(pid, 0, &stat) || stat.state != 'R')
            continue;
        if (!map_get(clocks, (uint64_t)pid))
            map_put(clocks, (uint64_t)pid, (uint64_t)used);
        is_any |= used - (int64_t)map_get(clocks, (uint64_t)pid) < TIME_TO_LEAVE;
    }
    return is_any;
}

void ending_let_descendants_settle(struct recorder *recorder)
{
    struct map clocks = {0};

    for (const int64_t deadline = clock_now() + LONGEST_SETTLING;
         recorder->has_launched && !recorder->command && clock_now() < deadline &&
         is_any_descendant_unsettled(recorder, &clocks);) {
        supervisor_wait(recorder, clock_now() + TIME_TO_LEAVE / 2);
        round_handle_events(&recorder->capture, &recorder->rounds, clock_now());
    }
    map_free(&clocks);
}

void ending_account_for_survivors(struct recorder *recorder)
{
    struct capture *capture = &recorder->capture;
    size_t survivors = 0;
    struct task_stat stat;
    struct error example = {""};

    if (!has_descendants(recorder))
        return;
    ARRAY_EACH (each, recorder->tree.processes) {
        const struct process *process = *each;

        if (!is_survivor(capture, process, &stat))
            continue;
        if (capture->mode == STARTED_BY_RUN) {
            recorder->end.user +=
                stat.children_user + MAX(process_cpu_time(process->pid) - stat.system, 0);
            recorder->end.system += stat.children_system + stat.system;
        }
        if (survivors++ == 0)
            error_set(&example, "%s, pid %d", stat.name, process->pid);
    }
    if (survivors && recorder->end.ending != ENDING_LEFT_RUNNING && !capture->options.wait)
        capture_warn_as(
            capture, WARNING_SURVIVORS, "survivors",
            "%zu %s on after the command (%s%s), unharmed. --wait records until the last one ends.",
            survivors, survivors == 1 ? "process lives" : "processes live", example.text,
            survivors == 1 ? "" : ", and others");
}
