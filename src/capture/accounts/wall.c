/* The scheduler's counters say how long a thread ran and how long it waited for a CPU; the rest of
 * its life it was blocked. So the totals are measured, and only the stacks are sampled: running
 * time goes to the CPU engine's samples, and blocked time to the waits in which the thread was
 * seen. */
#include "capture/accounts/wall.h"

#include "capture/accounts/cpu.h"
#include "capture/blame/blame.h"
#include "capture/stacks/stacks.h"

/* A long wait is written in pieces, so that the disk is never far behind. */
#define LONGEST_SPAN (400 * MILLISECOND)
/* Time that no counter explains is held this long for a sighting of the wait that caused it. */
#define CHECK_FOR_WAITS_AFTER (12 * MILLISECOND)
#define LONGEST_UNEXPLAINED (80 * MILLISECOND)
/* A sample is stale once the thread has had MOST_UNSAMPLED_TURNS on a CPU over this long. */
#define STALE_AFTER (100 * MILLISECOND)

enum { REMEMBERED_WAITS = 4, MOST_UNSAMPLED_TURNS = 16, MOST_SPARE_SAMPLES = 16 };

struct unpaid_sample {
    struct wait where;
    int64_t weight;
};

struct thread_wall {
    bool is_on, is_blocked;
    int64_t born, sample_count;
    int64_t cursor; /* Its life up to here has been given out. */
    int64_t run_given, wait_given, voluntary_switches;
    ARRAY(struct unpaid_sample) samples;
    int64_t placed_at, switches_when_placed; /* when it was last sampled or seen blocked */
    struct wait running;                     /* the latest sample */
    struct sighting waits[REMEMBERED_WAITS]; /* the latest first */
    struct wait span; /* given out but not yet written; it ends at the cursor */
    int64_t span_length;
};

void wall_write_span(struct capture *capture, struct thread *thread)
{
    struct thread_wall *wall = thread->wall;
    const struct wait *span = &wall->span;
    const int64_t owner = span->owner.record == OWNER_THREAD ? thread->id : span->owner.record;

    if (wall->span_length > 0 && owner != OWNER_NOBODY)
        capture_add(capture,
                    (struct record){RECORD_WALL, wall->cursor,
                                    .wall = {owner, span->stack, span->labels, wall->span_length,
                                             span->state, span->descriptor}});
    thread->process->has_records |= wall->span_length > 0;
    wall->span_length = 0;
}

static void give(struct capture *capture, struct thread *thread, struct wait to, int64_t amount)
{
    struct thread_wall *wall = thread->wall;

    if (amount <= 0)
        return;
    if (!to.stack)
        to.stack = stacks_add_name(capture->stacks, 0, FRAME_UNSAMPLED);
    if (memcmp(&to, &wall->span, offsetof(struct wait, awaited)) != 0 ||
        wall->span_length >= LONGEST_SPAN)
        wall_write_span(capture, thread);
    wall->span = to;
    wall->span_length += amount;
    wall->cursor += amount;
    runtimes_credit(thread->process, &to.owner, amount);
    blame_credit(capture, thread, &to, amount, wall->cursor);
}

static void give_runnable(struct capture *capture, struct thread *thread, struct wait at,
                          int64_t amount)
{
    give(capture, thread,
         (struct wait){at.stack, at.owner.record > 0 ? at.labels : thread->labels, STATE_RUNNABLE,
                       .owner = at.owner},
         amount);
    thread->wall->wait_given += MAX(amount, 0);
}

/* perf hands the count towards the next sample from thread to thread as they share a CPU, so one
 * can lack what its siblings have over. That much is noise, and no gap. Returns what it gave. */
static int64_t give_spare_samples(struct capture *capture, struct thread *thread, int64_t lacking)
{
    struct process *process = thread->process;
    const bool shares_count = process->has_perf && !process->has_timers &&
                              process->cpu.threads_begun > 1 && thread->wall->running.stack;
    const int64_t amount = shares_count ? MAX(MIN(lacking, process->cpu.spare_samples), 0) : 0;

    give(capture, thread, thread->wall->running, amount);
    process->cpu.spare_samples -= amount;
    return amount;
}

/* Samples and the run counter each lag by up to a period or a tick. Within `slack`, the one that is
 * ahead waits for the other. */
static void give_running(struct capture *capture, struct thread *thread, int64_t owed,
                         int64_t slack)
{
    struct thread_wall *wall = thread->wall;
    int64_t sampled = 0, left = owed, *spare = &thread->process->cpu.spare_samples;
    size_t kept = 0;

    ARRAY_EACH (sample, wall->samples)
        sampled += sample->weight;

    /* A hypervisor's stolen time is sampled, but is not run time. */
    const double scale = sampled > owed + slack ? (double)(owed + slack) / (double)sampled : 1;

    ARRAY_EACH (sample, wall->samples) {
        const int64_t weight = (int64_t)((double)sample->weight * scale), paid = MIN(weight, left);

        give(capture, thread, sample->where, paid);
        left -= paid;
        if (paid < weight)
            wall->samples.items[kept++] = (struct unpaid_sample){sample->where, weight - paid};
    }
    wall->samples.count = kept;
    *spare = MIN(*spare - (owed - left),
                 MOST_SPARE_SAMPLES * MAX(capture->cpu_period, capture->accounts->thinning.step));
    if (slack && !wall->is_blocked)
        slack += accounts_sample_delay(thread->process);
    left -= give_spare_samples(capture, thread, left - slack);
    if (left > slack) {
        const bool is_kernel =
            accounts_hide_kernel(capture, thread->process) && wall->running.stack;
        const int64_t stack =
            stacks_add_name(capture->stacks, 0, is_kernel ? FRAME_KERNEL : FRAME_UNSAMPLED);

        give(capture, thread,
             (struct wait){stack, thread->labels, STATE_RUNNING, .owner = wall->running.owner},
             left - slack);
        left = slack;
    }
    wall->run_given += owed - left;
}

struct shares {
    int64_t running, runnable, rest;
};

static struct shares divide_time(struct capture *capture, struct thread *thread, int64_t now)
{
    struct thread_wall *wall = thread->wall;
    struct shares shares = {MAX(thread->schedule.run - wall->run_given, 0),
                            MAX(thread->schedule.wait - wall->wait_given, 0)};
    const int64_t excess = shares.running + shares.runnable - (now - wall->cursor);

    /* A thread that is woken but has no CPU yet looks blocked, until the counters catch up. */
    if (excess > 0 && wall->span.state > STATE_RUNNABLE) {
        const int64_t taken_back = MIN(excess, wall->span_length);

        wall->span_length -= taken_back;
        wall->cursor -= taken_back;
        runtimes_credit(thread->process, &wall->span.owner, -taken_back);
        blame_credit(capture, thread, &wall->span, -taken_back, wall->cursor);
    }

    /* A birth that was only worked out from CPU time leaves out the first waits for a CPU. */
    if (excess > 0 && !wall->span.stack)
        wall->cursor = MAX(wall->cursor - MIN(excess, shares.runnable), capture->origin);

    const int64_t due = MAX(now - wall->cursor, 0);

    shares.running = MIN(shares.running, due);
    shares.runnable = MIN(shares.runnable, due - shares.running);
    shares.rest = due - shares.running - shares.runnable;
    return shares;
}

static struct wait latest_wait(const struct thread *thread)
{
    const struct sighting *latest = &thread->wall->waits[0];

    return latest->kind == SEEN_BLOCKED ? latest->wait
                                        : (struct wait){0, thread->labels, STATE_OTHER};
}

/* For a thread that was active at both visits. If it never gave up the CPU by itself, then it is
 * waiting for one now, or a hypervisor took it away. */
void wall_explain(struct capture *capture, struct thread *thread, int64_t rest, int64_t switches)
{
    struct thread_wall *wall = thread->wall;

    if (switches == wall->voluntary_switches)
        give_runnable(capture, thread, wall->running, rest - capture->kernel_tick);
    else if (rest > LONGEST_UNEXPLAINED)
        give(capture, thread, latest_wait(thread), rest - capture->kernel_tick);
    wall->voluntary_switches = switches;
}

static void remember_wait(struct thread_wall *wall, const struct sighting *sighting)
{
    size_t replaced = 0;

    while (replaced < REMEMBERED_WAITS - 1 &&
           (wall->waits[replaced].place != sighting->place ||
            wall->waits[replaced].wait.state != sighting->wait.state))
        replaced++;
    memmove(&wall->waits[1], &wall->waits[0], replaced * sizeof wall->waits[0]);
    wall->waits[0] = *sighting;
}

/* A thread that only yields can wait long for a CPU and use too little of it to be sampled. */
static void drop_stale_sample(struct thread *thread, bool is_blocked, int64_t now)
{
    struct thread_wall *wall = thread->wall;

    if (is_blocked || !wall->placed_at) {
        wall->placed_at = now;
        wall->switches_when_placed = thread->schedule.switches;
    } else if (now - wall->placed_at > STALE_AFTER &&
               thread->schedule.switches - wall->switches_when_placed > MOST_UNSAMPLED_TURNS) {
        wall->running.stack = 0;
    }
}

int64_t wall_visit(struct capture *capture, struct thread *thread, const struct sighting *sighting,
                   int64_t now)
{
    struct thread_wall *wall = thread->wall;
    const bool was_blocked = wall->is_blocked, is_blocked = sighting->kind != SEEN_ACTIVE;

    wall->is_blocked = is_blocked;
    if (!wall->is_on)
        return 0;
    drop_stale_sample(thread, is_blocked, now);

    const struct shares shares = divide_time(capture, thread, now);
    const struct wait before = latest_wait(thread);
    const struct wait after = sighting->kind == SEEN_BLOCKED ? sighting->wait : before;
    const int64_t first_part = !was_blocked ? 0 : is_blocked ? shares.rest / 2 : shares.rest;
    /* Without a sample since, the wait for a CPU came straight after a wake-up. */
    const bool has_run_lately = wall->samples.count || !(was_blocked || is_blocked);

    give(capture, thread, before, first_part);
    if (sighting->kind != SEEN_UNCHANGED)
        blame_note_move(capture, thread);
    give_runnable(capture, thread,
                  has_run_lately ? wall->running
                  : was_blocked  ? before
                                 : after,
                  shares.runnable);
    give_running(capture, thread, shares.running, 2 * accounts_sample_step(capture));
    if (is_blocked) {
        give(capture, thread, after, shares.rest - first_part);
        wall->wait_given = MIN(wall->wait_given, thread->schedule.wait);
    }
    if (sighting->kind == SEEN_BLOCKED)
        remember_wait(wall, sighting);
    return !is_blocked && !was_blocked && shares.rest >= CHECK_FOR_WAITS_AFTER ? shares.rest : 0;
}

void wall_stand_still(struct capture *capture, struct thread *thread, int64_t time)
{
    const struct thread_wall *wall = thread->wall;

    if (wall->is_on && wall->is_blocked)
        give(capture, thread, latest_wait(thread), time - wall->cursor);
}

void wall_begin(struct capture *capture, struct thread *thread, int64_t born)
{
    thread->wall = NEW(struct thread_wall);
    thread->wall->is_on = capture_wants(capture, PROFILE_WALL);
    thread->wall->born = thread->wall->cursor = MAX(born, capture->origin);
    thread->wall->voluntary_switches = -2;
}

void wall_start_from_now(struct thread *thread, int64_t now)
{
    thread->wall->cursor = now;
    thread->wall->run_given = thread->schedule.run;
    thread->wall->wait_given = thread->schedule.wait;
}

/* Its last waits for a CPU are lost with its counters, and are likelier than a first sleep. */
static bool only_competes(const struct thread_wall *wall)
{
    return !wall->is_blocked && wall->waits[0].kind != SEEN_BLOCKED &&
           wall->wait_given > wall->run_given / 2;
}

void wall_end(struct capture *capture, struct thread *thread, bool is_read, int64_t time)
{
    struct thread_wall *wall = thread->wall;

    if (wall->is_on) {
        int64_t sampled = wall->run_given;

        ARRAY_EACH (sample, wall->samples)
            sampled += sample->weight;
        /* Without a last reading or its own word, the samples tell how long it ran. */
        if (!is_read && !thread->left_at)
            thread->schedule.run = MAX(thread->schedule.run, sampled);

        const struct shares shares = divide_time(capture, thread, time);

        if (wall->is_blocked)
            give(capture, thread, latest_wait(thread), shares.rest);
        give_runnable(capture, thread, wall->running,
                      shares.runnable + (!is_read && only_competes(wall) ? shares.rest : 0));
        give_running(capture, thread, shares.running, 0);
        give(capture, thread, (struct wait){0, thread->labels, STATE_OTHER}, time - wall->cursor);
        wall_write_span(capture, thread);
        blame_end_thread(capture, thread, time);
    }
    ARRAY_FREE(wall->samples);
    free(wall);
}

void wall_add_running(struct capture *capture, struct thread *thread, int64_t stack, int64_t weight)
{
    struct thread_wall *wall = thread->wall;

    wall->running = (struct wait){stack, thread->labels, STATE_RUNNING};
    if (!wall->is_on)
        return;
    runtimes_claim(capture, thread, &wall->running);
    ARRAY_PUSH(wall->samples, (struct unpaid_sample){wall->running, weight});
    thread->process->cpu.spare_samples = MAX(thread->process->cpu.spare_samples, 0) + weight;
    wall->placed_at = 0;
    wall->sample_count++;
}

bool wall_is_blocked(const struct thread *thread)
{
    return thread->wall->is_blocked;
}

const struct wait *wall_current_wait(const struct thread *thread)
{
    const struct sighting *latest = &thread->wall->waits[0];

    return thread->wall->is_blocked && latest->kind == SEEN_BLOCKED ? &latest->wait : NULL;
}

const struct wait *wall_latest_sample(const struct thread *thread)
{
    return &thread->wall->running;
}

int64_t wall_sample_count(const struct thread *thread)
{
    return thread->wall->sample_count;
}

int64_t wall_birth(const struct thread *thread)
{
    return thread->wall->born;
}

const struct wait *wall_wait_at(const struct thread *thread, uint64_t place)
{
    for (const struct sighting *seen = thread->wall->waits;
         seen < thread->wall->waits + REMEMBERED_WAITS; seen++)
        if (seen->kind == SEEN_BLOCKED && seen->place == place && seen->wait.state != STATE_STOPPED)
            return &seen->wait;
    return NULL;
}

void wall_forget_stacks(struct capture *capture, struct thread *thread, int64_t time)
{
    struct thread_wall *wall = thread->wall;

    wall_write_span(capture, thread);
    blame_end_thread(capture, thread, time);
    wall->is_blocked = false;
    wall->running = (struct wait){0};
    wall->samples.count = 0;
    memset(wall->waits, 0, sizeof wall->waits);
}
