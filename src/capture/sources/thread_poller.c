#include "capture/sources/thread_poller.h"

#include "base/duty.h"
#include "capture/blame/blame.h"
#include "capture/sources/blocked.h"
#include "capture/sources/clock_poller.h"
#include "capture/sources/engines.h"
#include "capture/sources/rest.h"
#include "capture/tasks/command_lines.h"
#include "capture/tasks/discovery.h"

#include <errno.h>

#define QUIET_PERIOD (20 * MILLISECOND) /* when there is no wall profile to make */
#define LONGEST_ABSENCE (500 * MILLISECOND)
#define LONGEST_CALM_PERIOD (40 * MILLISECOND)
/* The kernel adds up every thread's time for the process's clock. */
#define REST_PAUSE_A_THREAD (20 * MICROSECOND)

enum {
    THREADS_PER_TICK = 64, /* With more threads than this, long sleepers are visited less often. */
    IDLE_PARTS = 8,        /* but at least once in each such part of the time they have slept */
    VISIT_DUTY = 5,        /* Visits take at most one part in this many of the recorder's time. */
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
    return !wall_is_blocked(thread) && thread->process->rest.sleepers < FEWEST_IN_CROWD &&
           lately.wait < lately.run / UNCONTENDED_PARTS &&
           wall_latest_sample(thread)->owner.record == OWNER_THREAD;
}

/* Under `vigil run` the recorder reaps them. Another's init may take its time. */
static bool is_unreaped_orphan(const struct capture *capture, const struct thread *thread)
{
    struct task_stat stat;

    return capture->mode != STARTED_BY_RUN && thread->tid == thread->process->pid &&
           proc_stat(thread->tid, thread->tid, &stat) && stat.state == 'Z';
}

/* Long sleepers share their turns, so that one reading of the process's clock serves them all. */
static int64_t sleepers_turn(const struct capture *capture, int64_t period, int64_t now)
{
    const int64_t interval =
        MIN(period * (int64_t)(capture->tree->threads.count / THREADS_PER_TICK), LONGEST_ABSENCE);

    return interval ? now - now % interval + interval : now;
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
        blame_note_move(capture, thread);
        return;
    }
    if (!rest_has_stayed_blocked(thread) && !thread_read_schedule(thread)) {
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

    const int64_t absence = (now - thread->idle_since) / IDLE_PARTS;

    thread->next_visit = MIN(now + absence, sleepers_turn(capture, period, now));
}

/* Visits the long sleepers that are due, or the others. Returns how many it left for that reason,
 * or -1 if the process has ended. */
static int visit_threads(struct capture *capture, struct process *process, int64_t period,
                         int64_t now, bool of_sleepers)
{
    const pid_t pid = process->pid;
    int left = 0;

    /* Backwards, because threads leave the array meanwhile, several at an exec. */
    for (size_t i = process->threads.count; i-- > 0;) {
        struct thread *thread = i < process->threads.count ? process->threads.items[i] : NULL;

        if (!thread || thread->is_being_stopped)
            continue;
        if (thread->gone_at && thread->gone_at < now) {
            discovery_end_thread(capture, thread, thread->gone_at);
            if (!tree_process(capture->tree, pid))
                return -1;
        } else if (!thread->gone_at && thread->next_visit <= now) {
            if (rest_is_long_sleeper(thread, now) == of_sleepers)
                visit(capture, thread, period);
            else
                left++;
        }
    }
    return left;
}

static void search_for_riser(struct capture *capture, struct process *process, int64_t period,
                             int64_t now)
{
    const int64_t began = duty_begin();

    ARRAY_EACH (thread, process->threads)
        (*thread)->next_visit = MIN((*thread)->next_visit, now);
    if (visit_threads(capture, process, period, now, true) >= 0)
        rest_note_search(process, now, began);
}

static void visit_process(struct capture *capture, struct process *process, int64_t period,
                          int64_t now)
{
    process->rest.unexplained = 0;

    const int sleepers = visit_threads(capture, process, period, now, false);

    if (sleepers > 0 && process->rest.clock > 0)
        rest_explain_clock(process, now);
    if (sleepers > 0)
        rest_spare_clock(process, sleepers_turn(capture, period, now));
    if (sleepers < 0 || (sleepers && visit_threads(capture, process, period, now, true) < 0))
        return;
    rest_note_visits(process, now);
    if (capture->tree->threads.count < THREADS_PER_TICK)
        process->rest.sleepers = sleepers ? process->rest.sleepers : 0;
    else if (rest_hides_a_riser(process, now))
        search_for_riser(capture, process, period, now);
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
        process->rest.is_passed_over = rest_allows_passing_over(process, now);
        if (process->rest.is_passed_over) {
            all_rest = false;
        } else if (!rest_goes_on(capture, process, now)) {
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
        period = stretch(period, rest_measure_calm(capture, now));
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
