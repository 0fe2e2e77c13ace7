/* The samples of many busy CPUs, replayed on a scripted clock. What a sample costs is scripted too.
 */
#include "scripted.h"

enum { CPUS = 256, MOST_A_SECOND = 20000 };

static size_t kept_count;

static void offer(struct thread *thread, const char *name, int64_t weight, int64_t time)
{
    if ((weight = thinning_weigh(capture, thread, weight, at(time))) < 0)
        return;
    kept_count++;
    accounts_add_sample(capture, thread,
                        &(struct cpu_sample){at(time), stack(name), weight, ENGINE_TIMER});
}

static void assert_near(int64_t value, int64_t wanted, double slack)
{
    assert_in_range(value, wanted - (int64_t)(slack * (double)wanted),
                    wanted + (int64_t)(slack * (double)wanted));
}

/* The threads keep step with each other. Each is in "light" for every fourth sample. */
static void replay(struct thread **threads, int count, int64_t from, int64_t to)
{
    kept_count = 0;
    for (int64_t time = from; time < to; time += PERIOD)
        for (int i = 0; i < count; i++)
            offer(threads[i], time / PERIOD % 4 ? "heavy" : "light", PERIOD,
                  time + i * PERIOD / count);
}

static void every_thread_keeps_its_total_and_every_function_its_share(void **state)
{
    struct thread *threads[CPUS];

    (void)state;
    for (int i = 0; i < CPUS; i++)
        threads[i] = begin_process();
    replay(threads, CPUS, 0, 8 * SECOND);
    assert_in_range(kept_count, 4 * MOST_A_SECOND, 8.4 * MOST_A_SECOND);
    read_back();
    for (int i = 0; i < CPUS; i++)
        assert_near(cpu_time(threads[i]->id, ANY), 8 * SECOND, 0.004);
    assert_near(cpu_time(ANY, stack("light")), CPUS * 2 * SECOND, 0.02);

    /* When the machine falls quiet, the full rate comes back. */
    replay(threads, 4, 8 * SECOND, 9 * SECOND);
    replay(threads, 4, 9 * SECOND, 10 * SECOND);
    assert_int_equal(kept_count, 4 * SECOND / PERIOD);
}

static void sixty_four_cpus_lose_no_sample(void **state)
{
    struct thread *threads[64];

    (void)state;
    for (size_t i = 0; i < COUNT(threads); i++)
        threads[i] = begin_process();
    replay(threads, COUNT(threads), 0, SECOND);
    assert_int_equal(kept_count, COUNT(threads) * SECOND / PERIOD);
}

static void costly_samples_take_a_third_of_the_time(void **state)
{
    const int64_t cost = 50 * MICROSECOND;
    struct thread *threads[64];

    (void)state;
    for (size_t i = 0; i < COUNT(threads); i++)
        threads[i] = begin_process();
    capture->accounts->thinning.cost = cost;
    replay(threads, COUNT(threads), 0, 2 * SECOND);
    assert_near((int64_t)kept_count * cost, 2 * SECOND / 3, 0.1);
}

static void threads_of_one_sample_and_long_calls_keep_their_time(void **state)
{
    struct thread *thread = begin_process();
    int64_t count = 0;

    (void)state;
    for (int64_t time = 0; time < SECOND; time += PERIOD / CPUS, count++) {
        thread->towards_kept = 0; /* as in a new thread */
        offer(thread, "brief", PERIOD, time);
    }
    offer(thread, "long call", SECOND, SECOND);
    read_back();
    assert_near(cpu_time(ANY, stack("brief")), count * PERIOD, 0.03);
    assert_int_equal(cpu_time(ANY, stack("long call")), SECOND);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRIPT(every_thread_keeps_its_total_and_every_function_its_share),
        SCRIPT(sixty_four_cpus_lose_no_sample),
        SCRIPT(costly_samples_take_a_third_of_the_time),
        SCRIPT(threads_of_one_sample_and_long_calls_keep_their_time),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
