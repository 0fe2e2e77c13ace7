#include "capture/sources/rest.h"

#include "base/duty.h"
#include "capture/blame/awaited.h"
#include "capture/sources/blocked.h"
#include "capture/tasks/markers.h"

#define LONG_SLEEP (40 * MILLISECOND)
#define NOTICEABLE_RUN (10 * MILLISECOND)

enum {
    PASSES_BEFORE_REST = 3, /* in which blame settles the waits that have just ended */
    SEARCH_DUTY = 50,
};

static bool has_slept(const struct thread *thread, int64_t since)
{
    return thread->idle_since <= since && wall_is_blocked(thread);
}

bool rest_is_long_sleeper(const struct thread *thread, int64_t now)
{
    return has_slept(thread, now - LONG_SLEEP);
}

/* The process's CPU clock is the sum of its threads' counters. So a sleeper has not run if that
 * clock stands still, or has gained just what the other threads were seen to. */
bool rest_has_stayed_blocked(struct thread *thread)
{
    const int64_t clock = thread->process->rest.clock,
                  unexplained = thread->process->rest.unexplained;
    const bool is_same = (clock > 0 && clock == thread->process_clock_at_visit) ||
                         (unexplained && unexplained == thread->unexplained_at_visit);

    thread->process_clock_at_visit = clock;
    thread->unexplained_at_visit = unexplained;
    return is_same && wall_is_blocked(thread);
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
        if (since > now - LONG_SLEEP)
            return now; /* too brief to count, whatever the others do */
    }
    return is_running ? since : now;
}

/* A phase may be far shorter than the calm before it. */
int64_t rest_measure_calm(const struct capture *capture, int64_t now)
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
        if (!has_slept(*thread, since))
            return false;
    return process->threads.count;
}

/* No thread of a process has run if its CPU clock stands still. That is one call for them all, and
 * for a lone sleeper it is cheaper than a file. */
bool rest_goes_on(struct capture *capture, struct process *process, int64_t now)
{
    const size_t count = process->threads.count;
    const int64_t before = process->rest.clock;

    const bool is_useful = count >= FEWEST_IN_CROWD
                               ? now >= process->rest.next_clock
                               : all_have_slept(process, count == 1 ? now : now - LONG_SLEEP);

    process->rest.clock = is_useful ? process_cpu_time(process->pid) : 0;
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
bool rest_allows_passing_over(const struct process *process, int64_t now)
{
    if (!process->rest.still_since || process->threads.count >= FEWEST_IN_CROWD)
        return false;
    ARRAY_EACH (thread, process->threads)
        if ((*thread)->next_visit <= now || is_in_transit(*thread))
            return false;
    return process->threads.count;
}

void rest_explain_clock(struct process *process, int64_t now)
{
    process->rest.unexplained = process->rest.clock + 1;
    process->rest.sleepers = 0;
    ARRAY_EACH (thread, process->threads) {
        process->rest.unexplained -= (*thread)->schedule.run;
        process->rest.sleepers += (*thread)->idle_since <= now - LONG_SLEEP;
    }
}

static bool is_followed_whole(const struct process *process)
{
    return process->has_timers || process->has_perf;
}

void rest_spare_clock(struct process *process, int64_t turn)
{
    if (process->rest.clock > 0 && process->rest.sleepers < process->threads.count &&
        is_followed_whole(process))
        process->rest.next_clock = turn;
}

bool rest_hides_a_riser(struct process *process, int64_t now)
{
    if (is_followed_whole(process) || process->rest.clock <= 0 || now < process->rest.next_search)
        return false;
    rest_explain_clock(process, now);
    process->rest.searched = MIN(process->rest.searched, process->rest.unexplained);
    return process->rest.unexplained - process->rest.searched > NOTICEABLE_RUN;
}

void rest_note_search(struct process *process, int64_t now, int64_t began)
{
    rest_explain_clock(process, now);
    process->rest.searched = process->rest.unexplained;
    process->rest.next_search = duty_due(now, began, SEARCH_DUTY);
}

void rest_note_visits(struct process *process, int64_t now)
{
    bool is_idle = process->threads.count >= FEWEST_IN_CROWD && process->rest.clock > 0;

    for (size_t i = 0; is_idle && i < process->threads.count; i++)
        is_idle = only_idles(process->threads.items[i]);
    process->rest.passes = is_idle ? process->rest.passes + 1 : 0;
    if (process->rest.passes >= PASSES_BEFORE_REST)
        process->rest.until = now + LONGEST_REST;
}
