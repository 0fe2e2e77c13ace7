/* A process's CPU time, from scripted samples and readings of its clock. */
#include "scripted.h"

static void sample(struct thread *thread, enum engine_kind engine, int64_t weight)
{
    accounts_add_sample(capture, thread,
                        &(struct cpu_sample){at(0), stack(engine == ENGINE_TIMER ? "hit" : "work"),
                                             weight, engine});
}

static bool review(struct process *process, int64_t total, int64_t system)
{
    const bool is_behind = accounts_review(capture, process, total, 0);

    if (is_behind)
        accounts_settle(capture, process, system, 0, at(0));
    return is_behind;
}

static void leave(struct process *process, int64_t total)
{
    accounts_report(process, total);
    process_end(capture, process, at(0));
}

static void a_gap_waits_for_samples_that_may_be_under_way(void **state)
{
    struct thread *thread = begin_process();

    (void)state;
    assert_false(review(thread->process, 2 * PERIOD, 0));
    assert_false(accounts_review(capture, thread->process, 3 * PERIOD, PERIOD));
    assert_true(review(thread->process, 100 * MS, 0));
    read_back();
    assert_int_equal(cpu_time(thread->id, stack(FRAME_UNSAMPLED)), 100 * MS - 2 * PERIOD);
}

static void a_gap_is_lost_samples_then_system_time_then_unsampled(void **state)
{
    struct thread *thread = begin_process();

    (void)state;
    sample(thread, ENGINE_PTRACE, 100 * MS);
    capture->accounts->lost = 30 * MS;
    review(thread->process, 500 * MS, 60 * MS);
    leave(thread->process, 500 * MS);
    read_back();
    assert_int_equal(cpu_time(ANY, stack("work")), 100 * MS);
    assert_int_equal(cpu_time(ANY, stack(FRAME_LOST)), 30 * MS);
    assert_int_equal(cpu_time(ANY, stack(FRAME_KERNEL)), 80 * MS); /* with its play */
    assert_int_equal(cpu_time(ANY, stack(FRAME_UNSAMPLED)), 290 * MS);
}

static void a_gap_goes_to_the_thread_that_lacks_it(void **state)
{
    struct thread *first = begin_process();
    struct thread *second = thread_begin(capture, first->process, first->tid + 1, at(0));
    const int64_t ids[] = {first->id, second->id, first->process->whole_thread};

    (void)state;
    sample(first, ENGINE_PERF, 40 * MS);
    first->schedule.run = 40 * MS;
    second->schedule.run = 50 * MS;
    leave(first->process, 100 * MS);
    read_back();
    assert_int_equal(cpu_time(ids[0], ANY), 40 * MS);
    assert_int_equal(cpu_time(ids[1], stack(FRAME_UNSAMPLED)), 50 * MS);
    assert_int_equal(cpu_time(ids[2], stack(FRAME_UNSAMPLED)), 10 * MS);
}

static void a_late_timer_hit_does_not_repeat_what_was_settled(void **state)
{
    struct thread *thread = begin_process();

    (void)state;
    thread->process->has_timers = true;
    sample(thread, ENGINE_TIMER, PERIOD);
    assert_true(review(thread->process, PERIOD + 5 * SECOND, 0));
    sample(thread, ENGINE_TIMER, 5 * SECOND);
    read_back();
    assert_in_range(cpu_time(ANY, stack(FRAME_UNSAMPLED)), 2 * SECOND, 3 * SECOND);
    assert_int_equal(cpu_time(ANY, ANY), PERIOD + 5 * SECOND);
}

/* Threads that each use `used`, and whose hits weigh `hits` in turn. */
static void end_timed_threads(int64_t used, const int64_t *hits, size_t count)
{
    struct process *process = begin_process()->process;

    process->has_timers = true;
    for (size_t i = 0; i < count; i++) {
        struct thread *thread = thread_begin(capture, process, process->pid + 1 + (pid_t)i, at(0));

        if (hits[i])
            sample(thread, ENGINE_TIMER, hits[i]);
        thread->schedule.run = used;
        thread->left_at = at(0);
        thread_end(capture, thread, at(0));
    }
    read_back();
}

static void what_threads_lack_goes_to_their_own_samples(void **state)
{
    (void)state;
    end_timed_threads(20 * MS, (int64_t[]){16 * MS, 15 * MS, 20 * MS}, 3);
    assert_int_equal(cpu_time(ANY, stack("hit")), 60 * MS);
}

static void a_hit_that_stands_for_other_threads_is_not_added_to(void **state)
{
    (void)state;
    end_timed_threads(3 * MS, (int64_t[]){4 * MS, 4 * MS, 4 * MS, 0, 4 * MS}, 5);
    assert_int_equal(cpu_time(ANY, stack("hit")), 16 * MS);
}

static void time_from_before_the_recording_is_left_out(void **state)
{
    struct thread *thread = begin_process();

    (void)state;
    accounts_start_from(thread->process, 9 * SECOND, SECOND);
    review(thread->process, -1, -1);
    leave(thread->process, 9 * SECOND + 70 * MS);
    read_back();
    assert_int_equal(cpu_time(ANY, ANY), 70 * MS);
}

/* Up to four threads. In bursts, perf loses its samples and timers hold theirs back. Returns the
 * CPU time that they used, and adds to `sampled` what perf saw of it. */
static int64_t run_at_random(uint64_t *seed, int64_t *sampled)
{
    struct process *process = begin_process()->process;
    const enum engine_kind engine = pick(seed, 2) ? ENGINE_PERF : ENGINE_TIMER;
    int64_t total = 0, to_lose = 0, unsent[4] = {0};

    process->has_timers = engine == ENGINE_TIMER;
    process->has_perf = !process->has_timers;
    for (int64_t step = pick(seed, 4000); step; step--) {
        const pid_t tid = process->pid + (pid_t)pick(seed, 4);
        struct thread *thread = thread_begin(capture, process, tid, at(0));
        int64_t *since_hit = &unsent[tid - process->pid];

        total += MS;
        *since_hit += MS;
        thread->schedule.run += MS;
        if (pick(seed, 500) == 0)
            to_lose = pick(seed, 3000);
        if (to_lose) {
            to_lose--;
        } else if (thread->schedule.run % PERIOD == 0) {
            sample(thread, engine, process->has_timers ? *since_hit : PERIOD);
            *sampled += process->has_timers ? 0 : PERIOD;
            *since_hit = 0;
        }
        if (pick(seed, 20) == 0)
            review(process, total, total / 4);
        if (tid != process->pid && pick(seed, 1000) == 0) {
            thread_end(capture, thread, at(0));
            *since_hit = 0;
        }
    }
    leave(process, total);
    return total;
}

static void any_run_adds_up_to_what_the_kernel_charged(void **state)
{
    for (uint64_t seed = 0, round = 0; round < 100; round++) {
        struct end_record end = {0};
        int64_t sampled = 0;

        start_recorder(state);
        for (int64_t count = 1 + pick(&seed, 3); count; count--)
            end.user += run_at_random(&seed, &sampled);

        const int64_t charged = end.user;

        accounts_close(capture, &end, at(0));
        read_back();
        assert_int_equal(cpu_time(ANY, ANY), charged);
        assert_int_equal(cpu_time(ANY, stack("work")), sampled);
        stop_recorder(state);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRIPT(a_gap_waits_for_samples_that_may_be_under_way),
        SCRIPT(a_gap_is_lost_samples_then_system_time_then_unsampled),
        SCRIPT(a_gap_goes_to_the_thread_that_lacks_it),
        SCRIPT(what_threads_lack_goes_to_their_own_samples),
        SCRIPT(a_hit_that_stands_for_other_threads_is_not_added_to),
        SCRIPT(a_late_timer_hit_does_not_repeat_what_was_settled),
        SCRIPT(time_from_before_the_recording_is_left_out),
        cmocka_unit_test(any_run_adds_up_to_what_the_kernel_charged),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
