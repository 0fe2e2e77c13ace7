#include "capture/accounts/cpu.h"

#include "capture/accounts/wall.h"
#include "capture/sources/perf/perf.h"
#include "capture/stacks/stacks.h"

#include <math.h>

#define STAT_RESOLUTION (10 * MILLISECOND)
#define LONGEST_UNNOTICED (500 * MILLISECOND) /* for a gap that a review finds */

enum { MOST_RUNNING_THREADS = 64, LONGEST_TAIL_STEPS = 8, NOISE_PARTS = 3 };

static void add_record(struct capture *capture, int64_t time, struct cpu_record cpu)
{
    capture->accounts->accounted += cpu.weight;
    if (capture_wants(capture, PROFILE_CPU))
        capture_add(capture, (struct record){RECORD_CPU, time, .cpu = cpu});
}

static void draw_hit(struct thread *thread, const struct cpu_sample *sample, int64_t weight)
{
    thread->drawn_hit.among += weight;
    if (weight > 0 &&
        hash_mix((uint64_t)sample->time) % (uint64_t)thread->drawn_hit.among < (uint64_t)weight) {
        thread->drawn_hit.stack = sample->stack;
        thread->drawn_hit.labels = thread->labels;
    }
}

static void note_busy(struct capture *capture, int64_t time)
{
    struct stretch *busy = &capture->accounts->busy, *longest = &capture->accounts->longest_busy;

    if (time - busy->to > LONGEST_TAIL_STEPS * MAX(capture->cpu_period, capture->kernel_tick))
        busy->from = time;
    busy->to = MAX(busy->to, time);
    if (busy->to - busy->from > longest->to - longest->from)
        *longest = *busy;
}

void accounts_add_sample(struct capture *capture, struct thread *thread,
                         const struct cpu_sample *sample)
{
    struct process *process = thread->process;
    /* A timer's hit covers all the time since the last one, of which some may be accounted for. */
    const int64_t weight =
        sample->weight -
        (sample->engine == ENGINE_TIMER
             ? MIN(sample->weight, thread->cpu_accounted - thread->accounted_at_sample)
             : 0);

    note_busy(capture, sample->time);
    process_note_engine(capture, process, sample->engine);
    process->has_records = true;
    process->cpu.accounted += weight;
    thread->cpu_accounted += weight;
    thread->next_visit = 0;
    if (sample->engine != ENGINE_PTRACE) {
        thread->run_at_sample = thread->schedule.run;
        thread->user_when_suspected = 0;
        thread->is_traced = false;
    }
    if (sample->engine == ENGINE_TIMER) {
        thread->accounted_at_sample = thread->cpu_accounted;
        thread->is_left_to_perf = false;
        draw_hit(thread, sample, weight);
    }
    add_record(capture, sample->time,
               (struct cpu_record){thread->id, sample->stack,
                                   runtimes_label(capture, thread, sample->stack), weight, 1,
                                   sample->in_kernel});
    wall_add_running(capture, thread, sample->stack, weight);
}

bool accounts_hide_kernel(const struct capture *capture, const struct process *process)
{
    if (process && process->has_timers)
        return false;
    return (process && (process->record.engines & 1 << ENGINE_PTRACE)) ||
           (capture->perf && !perf_sees_kernel(capture->perf));
}

static void admit(struct capture *capture, int64_t time, struct cpu_record where, const char *frame,
                  int64_t amount)
{
    if (amount <= 0)
        return;
    where.stack = stacks_add_name(capture->stacks, 0, frame);
    where.weight = amount;
    add_record(capture, time, where);
}

static void admit_cause(struct capture *capture, int64_t time, struct cpu_record where,
                        const char *cause, int64_t amount)
{
    if (amount <= 0)
        return;
    where.stack = stacks_add_name(capture->stacks,
                                  stacks_add_name(capture->stacks, 0, FRAME_UNSAMPLED), cause);
    where.weight = amount;
    add_record(capture, time, where);
}

/* Returns the part that was shown as [kernel], which is at most `kernel_room`. */
static int64_t explain_gap(struct capture *capture, int64_t time, struct cpu_record where,
                           int64_t gap, int64_t kernel_room)
{
    struct accounts *accounts = capture->accounts;
    const int64_t lost = MIN(gap, accounts->lost), kernel = MIN(gap - lost, MAX(kernel_room, 0));

    accounts->lost -= lost;
    accounts->shown_as_kernel += kernel;
    admit(capture, time, where, FRAME_LOST, lost);
    admit(capture, time, where, FRAME_KERNEL, kernel);
    admit(capture, time, where, FRAME_UNSAMPLED, gap - lost - kernel);
    return kernel;
}

/* The kernel splits user from system time by its own sampling, so that figure is given some play.
 */
static int64_t kernel_allowance(int64_t system)
{
    return system ? system + system / 6 + STAT_RESOLUTION : 0;
}

/* The stretch before `time` in which the process used what its account lacks. */
static int64_t unsettled_for(const struct capture *capture, const struct process *process,
                             int64_t time)
{
    const int64_t life = time - capture->origin - process->record.began;

    return process->cpu.is_final ? life : MIN(life, LONGEST_UNNOTICED);
}

static void fill(struct capture *capture, struct process *process, struct thread *thread,
                 int64_t amount, int64_t time)
{
    struct cpu_account *account = &process->cpu;
    const struct cpu_record where = {thread ? thread->id : process->whole_thread,
                                     .labels = thread ? thread->labels : 0,
                                     .duration = unsettled_for(capture, process, time)};
    const int64_t kernel_room = accounts_hide_kernel(capture, process)
                                    ? kernel_allowance(account->system) - account->shown_as_kernel
                                    : 0;

    if (amount <= 0)
        return;
    account->shown_as_kernel += explain_gap(capture, time, where, amount, kernel_room);
    account->accounted += amount;
    if (thread)
        thread->cpu_accounted += amount;
}

static void settle(struct capture *capture, struct process *process, int64_t tolerance,
                   int64_t time)
{
    int64_t gap = process->cpu.used - process->cpu.accounted - tolerance;

    for (size_t i = 0; i < process->threads.count && gap > 0; i++) {
        struct thread *thread = process->threads.items[i];
        const int64_t own = thread->schedule.run - thread->cpu_accounted;
        const int64_t share = process->cpu.threads_begun == 1 ? gap : MIN(gap, MAX(own, 0));

        fill(capture, process, thread, share, time);
        gap -= share;
    }
    fill(capture, process, NULL, gap, time);
}

/* A timer's first hit stands for other short threads too, and in other processes. What a process
 * lacks within that noise is therefore left to the account of the whole tree. */
static int64_t timer_noise(const struct capture *capture, const struct process *process)
{
    const int64_t step = accounts_sample_step(capture);

    return process->has_timers ? step * (3 + (int64_t)sqrt((double)process->cpu.threads_begun)) : 0;
}

/* For time that lies outside the life of any timer. */
static void fill_known(struct capture *capture, struct process *process, const char *cause,
                       int64_t amount, int64_t time)
{
    struct thread *thread = process->cpu.threads_begun == 1 && process->threads.count
                                ? process->threads.items[0]
                                : NULL;

    amount =
        MIN(amount, process->cpu.used - process->cpu.accounted + timer_noise(capture, process));
    if (amount <= 0)
        return;

    const bool is_scattered = strcmp(cause, FRAME_THREAD_EXIT) == 0;

    if (is_scattered && process->cpu.last_thread_end)
        time = MIN(time, process->cpu.last_thread_end);

    const struct cpu_record where = {
        thread ? thread->id : process->whole_thread,
        .duration = is_scattered ? time - capture->origin - process->record.began : amount};

    admit_cause(capture, time, where, cause, amount);
    process->cpu.accounted += amount;
    if (thread)
        thread->cpu_accounted += amount;
}

static void take_reading(struct cpu_account *account, int64_t total, int64_t system)
{
    account->used = MAX(account->used, total - account->base);
    account->system = MAX(account->system, system - account->system_base);
}

void accounts_start_from(struct process *process, int64_t total, int64_t system)
{
    process->cpu.base = MAX(total, 0);
    process->cpu.system_base = MAX(system, 0);
    process->cpu.used = process->cpu.system = 0;
}

void accounts_report(struct process *process, int64_t cpu_time)
{
    take_reading(&process->cpu, cpu_time, -1);
    process->cpu.is_final = true;
}

void accounts_settle_start(struct capture *capture, struct process *process, int64_t cpu_time,
                           int64_t time)
{
    if (process->has_records)
        return;
    take_reading(&process->cpu, cpu_time, -1);
    /* Its clock may have been read since, and an earlier image may have had timers. */
    fill_known(capture, process, FRAME_PROCESS_START,
               cpu_time - process->cpu.base - process->cpu.accounted, time);
}

/* Each thread is part of the way to its next sample, and more have come during the delay. */
static int64_t still_to_come(const struct capture *capture, const struct process *process,
                             int64_t delay)
{
    const int64_t under_way = accounts_sample_step(capture) + delay;

    return timer_noise(capture, process) + accounts_sample_delay(process) +
           under_way * (int64_t)(1 + MIN(process->threads.count, MOST_RUNNING_THREADS));
}

bool accounts_review(const struct capture *capture, struct process *process, int64_t total,
                     int64_t delay)
{
    take_reading(&process->cpu, total, -1);
    return process->cpu.used - process->cpu.accounted > still_to_come(capture, process, delay);
}

void accounts_settle(struct capture *capture, struct process *process, int64_t system,
                     int64_t delay, int64_t now)
{
    take_reading(&process->cpu, -1, system);
    settle(capture, process, still_to_come(capture, process, delay), now);
}

/* A first hit weighs a tick, which on average makes up for the time after the last. On a saturated
 * machine it falls short, because ticks find a thread less often. What all threads together lack is
 * then shared out by each one's own samples. */
static void share_out_tail(struct capture *capture, struct thread *thread, int64_t time)
{
    struct accounts *accounts = capture->accounts;
    const int64_t tail = thread->schedule.run - thread->cpu_accounted;

    if (!thread->left_at || thread->is_tail_shared ||
        tail > LONGEST_TAIL_STEPS * accounts_sample_step(capture))
        return;
    thread->is_tail_shared = true;
    accounts->thread_balance += tail;

    const int64_t share = thread->drawn_hit.among ? MIN(tail, accounts->thread_balance) : 0;

    if (share <= 0)
        return;
    accounts->thread_balance -= share;
    thread->cpu_accounted += share;
    thread->process->cpu.accounted += share;
    add_record(
        capture, MIN(time, thread->left_at),
        (struct cpu_record){thread->id, thread->drawn_hit.stack, thread->drawn_hit.labels, share});
    wall_add_running(capture, thread, thread->drawn_hit.stack, share);
}

void accounts_end_thread(struct capture *capture, struct thread *thread, int64_t time)
{
    struct process *process = thread->process;
    const int64_t gap = thread->schedule.run - thread->cpu_accounted;

    if (process->has_timers)
        share_out_tail(capture, thread, time);
    process->cpu.last_thread_end = MAX(process->cpu.last_thread_end, thread->left_at);
    if (process->cpu.threads_used >= 0)
        process->cpu.threads_used =
            thread->left_at ? process->cpu.threads_used + thread->schedule.run : -1;
    /* No thread of perf's reaches a sample with the end of its life. */
    if (process->has_perf && !process->has_timers && process->threads.count > 1 &&
        !process->cpu.is_final)
        fill(capture, process, thread, MIN(gap, 2 * capture->cpu_period), time);
}

/* `reported` is what the process had used when it said that it was leaving. */
static void explain_exits(struct capture *capture, struct process *process, int64_t reported,
                          int64_t time)
{
    int64_t by_threads = process->cpu.base ? -1 : process->cpu.threads_used;

    ARRAY_EACH (thread, process->threads) {
        share_out_tail(capture, *thread, time);
        if (by_threads >= 0)
            by_threads = (*thread)->left_at ? by_threads + (*thread)->schedule.run : -1;
    }
    if (by_threads >= 0 && process->cpu.threads_begun > 1)
        fill_known(capture, process, FRAME_THREAD_EXIT, reported - by_threads, time);
    fill_known(capture, process, FRAME_PROCESS_EXIT, process->cpu.used - reported, time);
}

void accounts_end_process(struct capture *capture, struct process *process, int64_t total,
                          int64_t system, int64_t time)
{
    struct accounts *accounts = capture->accounts;
    struct cpu_account *account = &process->cpu;

    const int64_t reported = account->is_final && process->has_timers ? account->used : -1;

    take_reading(account, total, system);
    if (reported >= 0)
        explain_exits(capture, process, reported, time);
    if (total >= 0) {
        account->is_final = true;
    } else if (process->has_perf && accounts_hide_kernel(capture, process)) {
        /* Too late to ask. In user space, each thread can have missed one period at most. */
        account->system =
            MAX(account->system, account->shown_as_kernel + account->used - account->accounted -
                                     account->threads_begun * capture->cpu_period);
    }
    settle(capture, process, timer_noise(capture, process), time);
    accounts->used += account->used;
    accounts->likely += account->is_final ? account->used : MAX(account->used, account->accounted);
    accounts->system += account->system;
    accounts->has_unknown_end |= !account->is_final;
    accounts->ended_processes++;
    accounts->last_ended = process->record;
    accounts->last_ended.name = memcpy(accounts->last_name, process->name, NAME_SIZE);
    account->is_final = true;
}

void accounts_close(struct capture *capture, struct end_record *end, int64_t time)
{
    struct accounts *accounts = capture->accounts;
    const int64_t charged = end->user + end->system;

    /* The kernel forgets children that nobody waits for. */
    if (accounts->used > charged + charged / 50 + MILLISECOND) {
        end->system = MIN(accounts->system, accounts->likely);
        end->user = accounts->likely - end->system;
    }

    const int64_t gap = end->user + end->system - accounts->accounted;
    const bool is_alone = accounts->ended_processes == 1;

    if (gap <= 0 || !capture_wants(capture, PROFILE_CPU))
        return;

    struct record owner = {
        RECORD_PROCESS, .process = is_alone ? accounts->last_ended
                                            : (struct process_record){.name = "(ended processes)"}};
    struct record thread = {RECORD_THREAD,
                            .thread = {.process = writer_define(capture->writer, &owner)}};

    /* A gap that is only the samples' noise must not make a sleeping program look busy. */
    const struct stretch busy = accounts->longest_busy;
    const struct stretch spent =
        gap * NOISE_PARTS < busy.to - busy.from ? busy : (struct stretch){capture->origin, time};
    const struct cpu_record where = {writer_define(capture->writer, &thread),
                                     .duration = spent.to - spent.from};
    /* What the kernel charged beyond every process's last reading came after that. */
    const int64_t exits = accounts->has_unknown_end || capture->perf
                              ? 0
                              : MAX(MIN(gap, end->user + end->system - accounts->used), 0);

    admit_cause(capture, spent.to, where, FRAME_PROCESS_EXIT, exits);
    explain_gap(capture, spent.to, where, gap - exits,
                accounts_hide_kernel(capture, NULL) ? end->system - accounts->shown_as_kernel : 0);
}
