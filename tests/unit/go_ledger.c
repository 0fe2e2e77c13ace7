/* Goroutines' wall time, from scripted looks at them. */
#include "scripted.h"

#include "runtime/go/ledger.h"

static struct go_ledger ledger;

static struct goroutine open_ledger(void)
{
    ledger = (struct go_ledger){capture, begin_process()->process, .since = at(0)};
    return (struct goroutine){.last_look = at(0)};
}

/* `place` tells one wait from another. A `where` of 0 is a stack that could not be read. */
static void see_parked(struct goroutine *goroutine, const char *function, uint64_t id,
                       uint64_t place, int64_t where, int64_t time)
{
    const struct go_view view = {id, .pc = place, .place = GO_PARKED, .state = STATE_LOCK};

    if (ledger_observe(&ledger, goroutine, &view, ledger_family(&ledger, function), at(time)))
        ledger_place(&ledger, goroutine, where, at(time));
}

static void see_on_thread(struct goroutine *goroutine, uint64_t id, int64_t time)
{
    const struct go_view view = {id, .place = GO_ON_THREAD};

    assert_false(
        ledger_observe(&ledger, goroutine, &view, ledger_family(&ledger, "main.work"), at(time)));
}

static void finish(struct goroutine *goroutines, size_t count, int64_t time)
{
    for (size_t i = 0; i < count; i++)
        ledger_end(&ledger, &goroutines[i], at(time));
    ledger_close(&ledger, at(time));
    read_back();
}

static void what_no_thread_took_goes_to_the_waits(void **state)
{
    struct goroutine goroutine = open_ledger();

    (void)state;
    see_parked(&goroutine, "main.work", 1, 1, stack("send"), 10 * MS);
    see_parked(&goroutine, "main.work", 1, 2, stack("receive"), 30 * MS);
    goroutine.balance -= 15 * MS;
    finish(&goroutine, 1, 100 * MS);
    assert_int_equal(wall_time(ANY, stack("send"), STATE_LOCK), 20 * MS);
    assert_int_equal(wall_time(ANY, stack("receive"), STATE_LOCK), 65 * MS);
}

static void a_run_between_two_looks_shortens_both_waits(void **state)
{
    struct goroutine goroutine = open_ledger();

    (void)state;
    see_parked(&goroutine, "main.work", 1, 1, stack("send"), 10 * MS);
    goroutine.balance -= 6 * MS;
    see_parked(&goroutine, "main.work", 1, 2, stack("receive"), 20 * MS);
    finish(&goroutine, 1, 20 * MS);
    assert_int_equal(wall_time(ANY, stack("send"), STATE_LOCK), 12 * MS);
    assert_int_equal(wall_time(ANY, stack("receive"), STATE_LOCK), 2 * MS);
}

static void a_g_that_is_used_again_begins_a_new_record(void **state)
{
    struct goroutine goroutine = open_ledger();

    (void)state;
    see_parked(&goroutine, "main.work", 1, 1, stack("send"), 10 * MS);

    const int64_t first = goroutine.record;

    see_parked(&goroutine, "main.work", 2, 1, stack("send"), 30 * MS);
    finish(&goroutine, 1, 35 * MS);
    assert_int_equal(wall_time(first, ANY, ANY), 20 * MS);
    assert_int_equal(wall_time(goroutine.record, ANY, ANY), 15 * MS);
}

static void a_wait_whose_stack_is_never_had_is_shown_as_unsampled(void **state)
{
    struct goroutine goroutine = open_ledger();

    (void)state;
    for (int64_t time = 10 * MS; time <= 200 * MS; time += 10 * MS)
        see_parked(&goroutine, "main.work", 1, 1, 0, time);
    see_parked(&goroutine, "main.work", 1, 1, stack("send"), 210 * MS);
    finish(&goroutine, 1, 210 * MS);
    assert_int_equal(wall_time(ANY, stack(FRAME_UNSAMPLED), ANY), 140 * MS);
    assert_int_equal(wall_time(ANY, stack("send"), ANY), 70 * MS);
}

static void the_runtimes_own_waits_are_left_out(void **state)
{
    struct goroutine goroutine = open_ledger();

    (void)state;
    see_parked(&goroutine, "runtime.bgsweep", 3, 1, stack("park"), 10 * MS);
    finish(&goroutine, 1, 100 * MS);
    assert_int_equal(wall_time(ANY, ANY, ANY), 0);
}

/* There are more goroutines than get records of their own. Each is seen parked at the end. */
static void any_lives_are_parked_for_the_time_that_no_thread_took(void **state)
{
    static struct goroutine goroutines[400];
    const struct goroutine unseen = open_ledger();
    const int64_t length = 2 * SECOND, stacks[] = {stack("odd"), stack("even")};
    int64_t parked[COUNT(goroutines)] = {0}, turns[COUNT(goroutines)] = {0}, all = 0;
    uint64_t seed = 0;

    (void)state;
    for (size_t i = 0; i < COUNT(goroutines); i++)
        goroutines[i] = unseen;
    for (int64_t time = MS; time <= length; time += MS) {
        for (size_t i = 0; i < COUNT(goroutines); i++) {
            const bool is_first = time == MS, is_last = time == length;

            turns[i] += is_last ? turns[i] % 2 : !is_first && pick(&seed, 5 + (int64_t)i % 50) == 0;
            if (turns[i] % 2)
                goroutines[i].balance -= MS;
            else
                parked[i] += MS;
            if (!is_first && !is_last && (time / MS + (int64_t)i) % 10)
                continue;
            if (turns[i] % 2)
                see_on_thread(&goroutines[i], i + 1, time);
            else
                see_parked(&goroutines[i], "main.work", i + 1, (uint64_t)turns[i],
                           stacks[turns[i] / 2 % 2], time);
        }
        ledger_tend(&ledger, at(time));
    }

    const int64_t shared = goroutines[0].family->shared_record;

    finish(goroutines, COUNT(goroutines), length);
    for (size_t i = 0; i < COUNT(goroutines); i++) {
        all += parked[i];
        if (goroutines[i].record != shared)
            assert_int_equal(wall_time(goroutines[i].record, ANY, ANY), parked[i]);
    }
    assert_int_not_equal(shared, 0);
    assert_int_equal(wall_time(ANY, ANY, ANY), all);
}

static double parked_between(int64_t from, int64_t to)
{
    double sum = 0;

    ARRAY_EACH (each, recorded) {
        const int64_t length = each->wall.duration;
        const int64_t inside = MIN(each->time, to) - MAX(each->time - length, from);

        if (each->type == RECORD_WALL && inside > 0)
            sum += (double)inside / (double)length *
                   (double)(each->wall.total ? each->wall.total : length);
    }
    return sum;
}

static void sleepers_fill_every_stretch_evenly_whenever_they_are_looked_at(void **state)
{
    static struct goroutine goroutines[1000];
    const struct goroutine unseen = open_ledger();
    const int64_t length = 2 * SECOND + 7 * MS, asleep = stack("asleep");
    int64_t due[COUNT(goroutines)] = {0};
    uint64_t seed = 0;

    (void)state;
    for (size_t i = 0; i < COUNT(goroutines); i++)
        goroutines[i] = unseen;
    for (int64_t time = MS; time < length; time += MS) {
        for (size_t i = 0; i < COUNT(goroutines); i++) {
            if (due[i] > time)
                continue;
            see_parked(&goroutines[i], "main.work", i + 1, 1, asleep, time);
            due[i] = time + pick(&seed, MIN(time, 150 * MS));
        }
        ledger_tend(&ledger, at(time));
    }
    finish(goroutines, COUNT(goroutines), length);
    for (int64_t end = length; end > 200 * MS; end -= 3 * MS)
        assert_in_range(parked_between(end - 3 * MS, end), 2990 * MS, 3010 * MS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRIPT(what_no_thread_took_goes_to_the_waits),
        SCRIPT(a_run_between_two_looks_shortens_both_waits),
        SCRIPT(a_g_that_is_used_again_begins_a_new_record),
        SCRIPT(a_wait_whose_stack_is_never_had_is_shown_as_unsampled),
        SCRIPT(the_runtimes_own_waits_are_left_out),
        SCRIPT(any_lives_are_parked_for_the_time_that_no_thread_took),
        SCRIPT(sleepers_fill_every_stretch_evenly_whenever_they_are_looked_at),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
