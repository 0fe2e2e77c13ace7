/* A thread's wall time, from scripted readings of the scheduler's counters. */
#include "scripted.h"

#include "capture/accounts/wall.h"

#define LONGEST_PAUSE (12 * MS)

static int64_t see_active(struct thread *thread, int64_t time)
{
    return wall_visit(capture, thread, &(struct sighting){SEEN_ACTIVE}, at(time));
}

static void see_blocked(struct thread *thread, const char *where, int64_t time)
{
    const struct sighting sighting = {SEEN_BLOCKED, {stack(where), .state = STATE_SLEEP}};

    wall_visit(capture, thread, &sighting, at(time));
}

static void run_in(struct thread *thread, const char *where, int64_t length)
{
    thread->schedule.run += length;
    wall_add_running(capture, thread, stack(where), length);
}

/* As when its agent reports the end, with its CPU time. */
static void leave(struct thread *thread, int64_t time)
{
    thread->left_at = at(time);
    process_end(capture, thread->process, at(time));
}

static void running_goes_to_the_samples_and_the_rest_to_the_wait(void **state)
{
    struct thread *thread = begin_process();

    (void)state;
    run_in(thread, "parse", 8 * MS);
    run_in(thread, "link", 12 * MS);
    thread->schedule.wait = 5 * MS;
    see_blocked(thread, "nap", 30 * MS);
    leave(thread, 100 * MS);
    read_back();
    assert_int_equal(wall_time(ANY, stack("parse"), STATE_RUNNING), 8 * MS);
    assert_int_equal(wall_time(ANY, stack("link"), STATE_RUNNING), 12 * MS);
    assert_int_equal(wall_time(ANY, stack("link"), STATE_RUNNABLE), 5 * MS);
    assert_int_equal(wall_time(ANY, stack("nap"), STATE_SLEEP), 75 * MS);
    assert_int_equal(wall_time(ANY, ANY, ANY), 100 * MS);
}

static void two_waits_share_the_time_between_their_sightings(void **state)
{
    struct thread *thread = begin_process();

    (void)state;
    see_blocked(thread, "first", 10 * MS);
    see_blocked(thread, "second", 30 * MS);
    leave(thread, 30 * MS);
    read_back();
    assert_int_equal(wall_time(ANY, stack("first"), ANY), 20 * MS);
    assert_int_equal(wall_time(ANY, stack("second"), ANY), 10 * MS);
}

static void a_wait_for_a_cpu_that_looked_like_sleep_is_taken_back(void **state)
{
    struct thread *thread = begin_process();

    (void)state;
    see_blocked(thread, "nap", 50 * MS);
    thread->schedule.wait = 30 * MS;
    see_active(thread, 60 * MS);
    leave(thread, 60 * MS);
    read_back();
    assert_int_equal(wall_time(ANY, stack("nap"), STATE_SLEEP), 30 * MS);
    assert_int_equal(wall_time(ANY, stack("nap"), STATE_RUNNABLE), 30 * MS);
}

static void running_without_samples_is_shown_as_unsampled(void **state)
{
    struct thread *thread = begin_process();

    (void)state;
    run_in(thread, "work", 4 * MS);
    thread->schedule.run = 100 * MS;
    see_active(thread, 100 * MS);
    leave(thread, 100 * MS);
    read_back();
    assert_int_equal(wall_time(ANY, stack("work"), STATE_RUNNING), 4 * MS);
    assert_int_equal(wall_time(ANY, stack(FRAME_UNSAMPLED), STATE_RUNNING), 96 * MS);
}

static void time_that_no_counter_explains_is_runnable_unless_the_thread_slept(void **state)
{
    struct thread *thread = begin_process();

    (void)state;
    run_in(thread, "work", 4 * MS);
    assert_int_equal(see_active(thread, 10 * MS), 0);
    wall_explain(capture, thread, see_active(thread, 30 * MS), 7);
    assert_int_equal(see_active(thread, 50 * MS), 46 * MS);
    wall_explain(capture, thread, 46 * MS, 7);
    see_blocked(thread, "nap", 60 * MS);
    leave(thread, 60 * MS);
    read_back();
    assert_int_equal(wall_time(ANY, stack("work"), STATE_RUNNABLE), 46 * MS - PERIOD);
    assert_int_equal(wall_time(ANY, stack("nap"), STATE_SLEEP), 10 * MS + PERIOD);
}

static void the_unread_end_of_a_thread_that_only_competed_is_runnable(void **state)
{
    struct thread *thread = begin_process();

    (void)state;
    run_in(thread, "work", 4 * MS);
    thread->schedule.wait = 6 * MS;
    see_active(thread, 10 * MS);
    run_in(thread, "work", 4 * MS);
    leave(thread, 20 * MS);
    read_back();
    assert_int_equal(wall_time(ANY, stack("work"), STATE_RUNNABLE), 12 * MS);
    assert_int_equal(wall_time(ANY, stack(FRAME_UNSAMPLED), STATE_OTHER), 0);
}

struct life {
    int64_t thread, length, unseen_sleep, states[STATE_LIMIT];
};

/* As in the kernel, the run counter moves at a tick or a switch, and the other when a wait for a
 * CPU ends. A sample in eight is lost. */
static struct life live_at_random(uint64_t seed)
{
    static const enum thread_state cycle[] = {STATE_RUNNING, STATE_SLEEP, STATE_RUNNABLE};
    struct thread *thread = begin_process();
    struct life life = {thread->id};
    const int64_t longest = 2 + pick(&seed, 60);
    int64_t next_visit = 0;

    for (size_t turn = 0; turn <= 20 * COUNT(cycle); turn++) {
        const enum thread_state now = cycle[turn % COUNT(cycle)];
        const int64_t length = 1 + pick(&seed, longest);

        if (now == STATE_SLEEP && life.length + length * MS < next_visit)
            life.unseen_sleep += length * MS;
        for (int64_t left = length; left; left--) {
            life.length += MS;
            life.states[now] += MS;
            if (now == STATE_RUNNING && life.states[now] % PERIOD == 0 && pick(&seed, 8))
                wall_add_running(capture, thread, stack("work"), PERIOD);
            if (life.length % PERIOD == 0)
                thread->schedule.run = life.states[STATE_RUNNING];
            if (life.length < next_visit)
                continue;
            next_visit = life.length + LONGEST_PAUSE - pick(&seed, 6) * MS;
            if (now == STATE_SLEEP) {
                see_blocked(thread, turn % 2 ? "odd" : "even", life.length);
                continue;
            }

            const int64_t rest = see_active(thread, life.length);

            if (rest)
                wall_explain(capture, thread, rest, (int64_t)((turn + 2) / COUNT(cycle)));
        }
        thread->schedule =
            (struct schedule){life.states[STATE_RUNNING], life.states[STATE_RUNNABLE],
                              thread->schedule.switches + (now == STATE_RUNNABLE)};
    }
    leave(thread, life.length);
    return life;
}

static void each_moment_of_any_life_is_recorded_once(void **state)
{
    struct life lives[200];

    (void)state;
    for (size_t i = 0; i < COUNT(lives); i++)
        lives[i] = live_at_random(i << 32);
    read_back();
    for (const struct life *life = lives; life < lives + COUNT(lives); life++) {
        int64_t reached = 0;

        ARRAY_EACH (span, recorded)
            if (span->type == RECORD_WALL && span->wall.thread == life->thread) {
                assert_int_equal(span->time - span->wall.duration, reached);
                reached = span->time;
            }
        assert_int_equal(reached, life->length);

        const int64_t running = wall_time(life->thread, ANY, STATE_RUNNING);
        const int64_t runnable = wall_time(life->thread, ANY, STATE_RUNNABLE);

        /* The counters lag by a tick, a visit can be wrong about the time since the last, and a
         * sleep that no visit saw can pass for a wait for a CPU. */
        assert_in_range(life->states[STATE_RUNNING] - running, 0, PERIOD);
        assert_in_range(runnable - life->states[STATE_RUNNABLE] + LONGEST_PAUSE, 0,
                        2 * LONGEST_PAUSE + life->unseen_sleep);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRIPT(running_goes_to_the_samples_and_the_rest_to_the_wait),
        SCRIPT(two_waits_share_the_time_between_their_sightings),
        SCRIPT(a_wait_for_a_cpu_that_looked_like_sleep_is_taken_back),
        SCRIPT(running_without_samples_is_shown_as_unsampled),
        SCRIPT(time_that_no_counter_explains_is_runnable_unless_the_thread_slept),
        SCRIPT(the_unread_end_of_a_thread_that_only_competed_is_runnable),
        SCRIPT(each_moment_of_any_life_is_recorded_once),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
