#include "capture/sources/thread_poller.h"

#include "base/duty.h"
#include "capture/blame/awaited.h"
#include "capture/blame/blame.h"
#include "capture/sources/blocked.h"
#include "capture/sources/clock_poller.h"
#include "capture/sources/engines.h"
#include "capture/tasks/command_lines.h"
#include "capture/tasks/discovery.h"
#include "capture/tasks/markers.h"

#include <errno.h>

#define QUIET_PERIOD (20 * MILLISECOND) /* when there is no wall profile to make */
#define LONGEST_ABSENCE (500 * MILLISECOND)
#define LONGEST_REST (250 * MILLISECOND)
#define LONG_SLEEP (40 * MILLISECOND)
#define LONGEST_CALM_PERIOD (40 * MILLISECOND)
/* The kernel adds up every thread's time for the process's clock. */
#define REST_PAUSE_A_THREAD (20 * MICROSECOND)

enum {
    THREADS_PER_TICK = 64, /* With more threads than this, long sleepers are visited less often. */
    IDLE_PARTS = 8,        /* but at least once in each such part of the time they have slept */
    VISIT_DUTY = 5,        /* Visits take at most one part in this many of the recorder's time. */
    FEWEST_IN_CROWD = 8,
    PASSES_BEFORE_REST = 3, /* in which blame settles the waits that have just ended */
    MOST_GLANCES = 4,
    UNCONTENDED_PARTS = 8,
    CALM_PARTS = 50, /* A wait that slips between visits is about one such part of the calm. */
    MOST_CALM_STRETCH = 4,
    STEADY_PARTS = 100,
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
static bool has_stayed_blocked(struct thread *thread)
{
    const int64_t before = thread->process_clock_at_visit;

    thread->process_clock_at_visit = thread->process->rest.clock;
    return before > 0 && before == thread->process_clock_at_visit && wall_is_blocked(thread);
}

/* A thread that has the CPU to itself gains nothing from a visit but its totals, which can wait. */
static bool is_still_running(struct thread *thread, int64_t now)
{
    char call[sizeof "running"];

    return now < thread->glances_until && !thread->left_at &&
           thread_file_read(thread, THREAD_SYSCALL, call, sizeof call) && *call == 'r';
}

/* Its counters lag by up to a tick. */
static void track_steadiness(const struct capture *capture, struct thread *thread, int64_t now)
{
    const int64_t blocked = now - thread->visited.run - thread->visited.wait;

    if (wall_is_blocked(thread) ||
        blocked - thread->steady.blocked >
            2 * capture->kernel_tick + (now - thread->steady.since) / STEADY_PARTS) {
        thread->steady.since = now;
        thread->steady.blocked = blocked;
    }
}

static int64_t stretch(int64_t period, int64_t calm)
{
    return MAX(period,
               MIN(MIN(calm / CALM_PARTS, MOST_CALM_STRETCH * period), LONGEST_CALM_PERIOD));
}

/* `lately` is what the thread's counters have gained since its last visit. */
static bool may_glance(const struct thread *thread, struct schedule lately)
{
    return !wall_is_blocked(thread) && lately.wait < lately.run / UNCONTENDED_PARTS &&
           wall_latest_sample(thread)->owner.record == OWNER_THREAD;
}

/* Under `vigil run` the recorder reaps them. Another's init may take its time. */
static bool is_unreaped_orphan(const struct capture *capture, const struct thread *thread)
{
    struct task_stat stat;

    return capture->mode != STARTED_BY_RUN && thread->tid == thread->process->pid &&
           proc_stat(thread->tid, thread->tid, &stat) && stat.state == 'Z';
}

/* `period` is the time between visits to a thread that is active. */
static void visit(struct capture *capture, struct thread *thread, int64_t period)
{
    const int64_t now = clock_now();
    const struct schedule before = thread->visited;
    const bool was_sampled = wall_sample_count(thread) != thread->samples_at_glance;
    struct sighting sighting = {SEEN_UNCHANGED};

    thread->samples_at_glance = wall_sample_count(thread);
    if (was_sampled && is_still_running(thread, now)) {
        thread->idle_since = now;
        blame_note_move(thread);
        return;
    }
    if (!has_stayed_blocked(thread) && !thread_read_schedule(thread)) {
        thread->gone_at = now;
        return;
    }
    if (thread->left_at && now - thread->left_at < LONGEST_ABSENCE) {
        thread->gone_at = is_unreaped_orphan(capture, thread) ? now : 0;
        return;
    }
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
    /* The sample found its run time as old as the first glance. */
    if (was_sampled && !thread->is_traced)
        thread->run_at_sample = thread->schedule.run;
    engines_watch(capture, thread);
    track_steadiness(capture, thread, now);

    const struct schedule lately = {thread->visited.run - before.run,
                                    thread->visited.wait - before.wait};

    thread->glances_until = may_glance(thread, lately)
                                ? now + MOST_GLANCES * stretch(period, now - thread->steady.since)
                                : 0;

    const int64_t crowding = period * (int64_t)(capture->tree->threads.count / THREADS_PER_TICK);

    thread->next_visit =
        now + MIN(MIN(crowding, LONGEST_ABSENCE), (now - thread->idle_since) / IDLE_PARTS);
}

/* Blame follows the others from visit to visit, to see what their causes are doing. */
static bool awaits_nobody(const struct thread *thread)
{
    const struct wait *wait = wall_current_wait(thread);

    return wait && (wait->awaited.kind == AWAITS_NOTHING ||
                    (wait->awaited.kind == AWAITS_FUTEX && !futex_may_be_lock(&wait->awaited) &&
                     !(wait->awaited.flags & AWAITED_SHARED)));
}

static bool is_in_transit(const struct thread *thread)
{
    return thread->gone_at || thread->left_at || thread->is_being_stopped;
}

static bool only_idles(const struct thread *thread)
{
    return awaits_nobody(thread) && thread->process_clock_at_visit == thread->process->rest.clock &&
           !is_in_transit(thread);
}

/* Since when the process has computed, with each thread only running or only idle. Timers sample
 * it, so a visit learns nothing. One that only idles is not calm: the brief work that ends its wait
 * is all that there is to see. Nor is a runtime, whose tasks come and go unseen. */
static int64_t calm_since(const struct process *process, int64_t now)
{
    int64_t since = 0;
    bool is_running = false;

    if (process->rest.seen_at || !process->has_timers || process->record.runtimes)
        return now;
    ARRAY_EACH (each, process->threads) {
        const struct thread *thread = *each;
        const bool is_blocked = wall_is_blocked(thread);

        if (thread->is_traced || is_in_transit(thread) || (is_blocked && !awaits_nobody(thread)))
            return now;
        is_running |= !is_blocked;
        since = MAX(since, (is_blocked ? thread->idle_since : thread->steady.since) ?: now);
    }
    return is_running ? since : now;
}

/* A phase may be far shorter than the calm before it. */
static int64_t measure_calm(const struct capture *capture, int64_t now)
{
    const struct tree *tree = capture->tree;
    int64_t calm = tree->processes.count && !markers_have_come(capture->markers) ? INT64_MAX : 0;

    for (size_t i = 0; calm > 0 && i < tree->processes.count; i++)
        calm = MIN(calm, now - calm_since(tree->processes.items[i], now));
    return calm;
}

static bool all_have_slept(const struct process *process, int64_t since)
{
    ARRAY_EACH (thread, process->threads)
        if (!wall_is_blocked(*thread) || (*thread)->idle_since > since)
            return false;
    return process->threads.count;
}

/* No thread of a process has run if its CPU clock stands still. That is one call for them all, and
 * for a lone sleeper it is cheaper than a file. */
static bool is_at_rest(struct capture *capture, struct process *process, int64_t now)
{
    const size_t count = process->threads.count;
    const int64_t before = process->rest.clock;

    process->rest.clock =
        count >= FEWEST_IN_CROWD || all_have_slept(process, count == 1 ? now : now - LONG_SLEEP)
            ? process_cpu_time(process->pid)
            : 0;
    if (process->rest.clock != before || before <= 0)
        process->rest.still_since = 0;
    else if (!process->rest.still_since && all_have_slept(process, now - LONG_SLEEP))
        process->rest.still_since = now;
    if (process->rest.clock != before) {
        process->rest.passes = 0;
    } else if (now < process->rest.until) {
        process->rest.seen_at = now;
        return true;
    }
    if (process->rest.seen_at)
        ARRAY_EACH (thread, process->threads)
            wall_stand_still(capture, *thread, process->rest.seen_at);
    process->rest.seen_at = process->rest.until = 0;
    return false;
}

/* In a pool of sleeping processes, even the reading of each one's clock adds up. */
static bool may_be_passed_over(const struct process *process, int64_t now)
{
    if (!process->rest.still_since || process->threads.count >= FEWEST_IN_CROWD)
        return false;
    ARRAY_EACH (thread, process->threads)
        if ((*thread)->next_visit <= now || is_in_transit(*thread))
            return false;
    return process->threads.count;
}

static void visit_process(struct capture *capture, struct process *process, int64_t period,
                          int64_t now)
{
    const pid_t pid = process->pid;
    bool is_idle = process->threads.count >= FEWEST_IN_CROWD && process->rest.clock > 0;

    /* Backwards, because threads leave the array meanwhile, several at an exec. */
    for (size_t i = process->threads.count; i-- > 0;) {
        struct thread *thread = i < process->threads.count ? process->threads.items[i] : NULL;

        if (!thread || thread->is_being_stopped)
            continue;
        if (thread->gone_at && thread->gone_at < now) {
            discovery_end_thread(capture, thread, thread->gone_at);
            if (!tree_process(capture->tree, pid))
                return;
        } else if (!thread->gone_at && thread->next_visit <= now) {
            visit(capture, thread, period);
        }
    }
    for (size_t i = 0; is_idle && i < process->threads.count; i++)
        is_idle = only_idles(process->threads.items[i]);
    process->rest.passes = is_idle ? process->rest.passes + 1 : 0;
    if (process->rest.passes >= PASSES_BEFORE_REST)
        process->rest.until = now + LONGEST_REST;
}

/* Until a silent engine has been replaced, its thread's time has no stacks. */
static int64_t usual_period(const struct capture *capture)
{
    if (capture_wants(capture, PROFILE_WALL))
        return capture->wall_period;
    ARRAY_EACH (thread, capture->tree->threads)
        if ((*thread)->user_when_suspected && !(*thread)->is_traced && !wall_is_blocked(*thread))
            return QUIET_PERIOD / 4;
    return QUIET_PERIOD;
}

int64_t poller_visit(struct capture *capture, int64_t now)
{
    int64_t period = usual_period(capture);
    struct tree *tree = capture->tree;
    const bool is_crowd = tree->threads.count >= FEWEST_IN_CROWD;
    const int64_t began = is_crowd ? duty_begin() : 0;
    bool all_rest = tree->processes.count;

    for (size_t i = tree->processes.count; i-- > 0;) {
        struct process *process = i < tree->processes.count ? tree->processes.items[i] : NULL;

        if (!process)
            continue;
        process->rest.is_passed_over = may_be_passed_over(process, now);
        if (process->rest.is_passed_over) {
            all_rest = false;
        } else if (!is_at_rest(capture, process, now)) {
            all_rest = false;
            visit_process(capture, process, period, now);
        }
    }
    runtimes_poll(capture, now);
    if (all_rest) {
        period = MIN(2 * period + REST_PAUSE_A_THREAD * (int64_t)tree->threads.count,
                     MAX(LONGEST_REST, period));
    } else {
        blame_poll(capture, now);
        period = stretch(period, measure_calm(capture, now));
    }
    command_lines_poll(capture, now);

    /* The jitter keeps the visits out of step with the program. */
    const int64_t pause =
        period * 3 / 4 + (int64_t)(hash_mix((uint64_t)now) % ((uint64_t)period / 2 + 1));

    return is_crowd ? MAX(now + pause, duty_due(now, began, VISIT_DUTY)) : now + pause;
}

void poller_make_all_due(struct capture *capture)
{
    ARRAY_EACH (process, capture->tree->processes)
        (*process)->rest.until = 0;
    ARRAY_EACH (thread, capture->tree->threads)
        (*thread)->next_visit = (*thread)->glances_until = 0;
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
        thread->cpu_accounted = thread->accounted_at_sample = thread->run_at_sample =
            thread->schedule.run;
        wall_start_from_now(thread, clock_now());
    }
}
