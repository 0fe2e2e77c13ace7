#include "capture/sources/thread_poller.h"

#include "base/duty.h"
#include "capture/blame/blame.h"
#include "capture/sources/blocked.h"
#include "capture/sources/clock_poller.h"
#include "capture/sources/engines.h"
#include "capture/tasks/command_lines.h"
#include "capture/tasks/discovery.h"

#include <errno.h>

#define QUIET_PERIOD (20 * MILLISECOND) /* when there is no wall profile to make */
#define LONGEST_ABSENCE (500 * MILLISECOND)

enum {
    THREADS_PER_TICK = 64, /* With more threads than this, long sleepers are visited less often. */
    IDLE_PARTS = 8,        /* but at least once in each such part of the time they have slept */
    VISIT_DUTY = 5,        /* Visits take at most one part in this many of the recorder's time. */
    FEWEST_READ_TOGETHER = 8,
};

/* For a kernel that keeps no scheduler statistics. */
static bool read_coarse_schedule(struct thread *thread)
{
    struct task_stat stat;

    if (!proc_stat(thread->process->pid, thread->tid, &stat))
        return errno == EMFILE;
    thread->schedule.run = MAX(thread->schedule.run, stat.user + stat.system);
    thread->schedule.switches++;
    return true;
}

bool thread_read_schedule(struct thread *thread)
{
    char text[96], *at = text;

    if (!thread_file_read(thread, THREAD_SCHEDSTAT, text, sizeof text))
        return errno != ESRCH && read_coarse_schedule(thread);
    thread->schedule.run = strtoll(at, &at, 10);
    thread->schedule.wait = strtoll(at, &at, 10);
    thread->schedule.switches = strtoll(at, &at, 10);
    return true;
}

bool thread_is_where_it_was(struct thread *thread)
{
    const struct schedule known = thread->schedule;
    const bool is_unchanged =
        thread_read_schedule(thread) && thread->schedule.switches == thread->visited.switches;

    thread->schedule = known;
    return is_unchanged;
}

/* No thread of a process has run if its CPU clock stands still. That is one call for them all. */
static bool has_stayed_blocked(struct thread *thread, int64_t pass)
{
    struct process *process = thread->process;
    const int64_t before = thread->process_clock_at_visit;

    if (process->threads.count < FEWEST_READ_TOGETHER)
        return false;
    if (process->clock.pass != pass) {
        process->clock.pass = pass;
        process->clock.reading = process_cpu_time(process->pid);
    }
    thread->process_clock_at_visit = process->clock.reading;
    return before > 0 && before == process->clock.reading && wall_is_blocked(thread);
}

/* `period` is the time between visits to a thread that is active. `pass` is when they began. */
static void visit(struct capture *capture, struct thread *thread, int64_t period, int64_t pass)
{
    const int64_t now = clock_now();
    struct sighting sighting = {SEEN_UNCHANGED};

    if (!has_stayed_blocked(thread, pass) && !thread_read_schedule(thread)) {
        thread->gone_at = now;
        return;
    }
    if (thread->left_at && now - thread->left_at < LONGEST_ABSENCE)
        return;
    if (memcmp(&thread->visited, &thread->schedule, sizeof thread->visited) != 0 ||
        thread->left_at || !wall_is_blocked(thread)) {
        thread->visited = thread->schedule;
        thread->idle_since = now;
        sighting = blocked_look(capture, thread, now);
    }
    if (sighting.kind == SEEN_REPLACED)
        return;
    if (sighting.kind == SEEN_ENDING) {
        thread->gone_at = now;
        return;
    }
    thread->left_at = 0;

    const int64_t rest = wall_visit(capture, thread, &sighting, now);

    if (rest)
        wall_explain(
            capture, thread, rest,
            proc_status_field(thread->process->pid, thread->tid, "voluntary_ctxt_switches"));
    engines_watch(capture, thread);

    const int64_t crowding = period * (int64_t)(capture->tree->threads.count / THREADS_PER_TICK);

    thread->next_visit =
        now + MIN(MIN(crowding, LONGEST_ABSENCE), (now - thread->idle_since) / IDLE_PARTS);
}

int64_t poller_visit(struct capture *capture, int64_t now)
{
    const int64_t period =
        capture_wants(capture, PROFILE_WALL) ? capture->wall_period : QUIET_PERIOD;
    const int64_t began = duty_begin();
    struct tree *tree = capture->tree;

    /* Backwards, because threads leave the array meanwhile, several at an exec. */
    for (size_t i = tree->threads.count; i-- > 0;) {
        struct thread *thread = i < tree->threads.count ? tree->threads.items[i] : NULL;

        if (!thread || thread->is_being_stopped)
            continue;
        if (thread->gone_at && thread->gone_at < now)
            discovery_end_thread(capture, thread, thread->gone_at);
        else if (!thread->gone_at && thread->next_visit <= now)
            visit(capture, thread, period, now);
    }
    runtimes_poll(capture, now);
    blame_poll(capture, now);
    command_lines_poll(capture, now);

    /* The jitter keeps the visits out of step with the program. */
    const int64_t pause =
        period * 3 / 4 + (int64_t)(hash_mix((uint64_t)now) % (uint64_t)(period / 2));

    return MAX(now + pause, duty_due(now, began, VISIT_DUTY));
}

void poller_end_thread(struct capture *capture, struct thread *thread, int64_t time)
{
    const bool is_read =
        capture_wants(capture, PROFILE_WALL) && !thread->gone_at && thread_read_schedule(thread);

    wall_end(capture, thread, is_read, thread->left_at ? thread->left_at : time);
}

void poller_assume_unchanged(struct capture *capture, int64_t now)
{
    ARRAY_EACH (thread, capture->tree->threads)
        if (wall_is_blocked(*thread) && thread_read_schedule(*thread))
            wall_visit(capture, *thread, &(struct sighting){SEEN_ACTIVE}, now);
}

void poller_start_from_now(struct capture *capture)
{
    ARRAY_EACH (process, capture->tree->processes)
        clocks_start_from_now(*process);
    ARRAY_EACH (each, capture->tree->threads) {
        struct thread *thread = *each;

        thread_read_schedule(thread);
        thread->cpu_accounted = thread->run_at_sample = thread->schedule.run;
        wall_start_from_now(thread, clock_now());
    }
}
