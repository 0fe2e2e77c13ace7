/* A device's clock and its busy time, against made-up devices whose truth is known. */
#include "base/clock.h"
#include "base/map.h"
#include "capture/accounts/device_clock.h"
#include "profile/load/coverage.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static int64_t below(int64_t limit)
{
    static uint64_t step;

    return (int64_t)(hash_mix(++step) % (uint64_t)limit);
}

/* Returns the largest error after the first hundred commands. */
static int64_t follow_device(int64_t origin, int64_t drift_ppm, bool tells_queued)
{
    struct device_clock clock = {0};
    int64_t worst = 0;

    for (int64_t i = 0, now = SECOND; i < 20000; i++, now += MILLISECOND) {
        const int64_t queued = now + 200 + below(5000), start = queued + below(100000);
        const int64_t end = start + below(500000);
        const int64_t offset = origin + now / 1000000 * drift_ppm;
        const struct command_times times = {now,
                                            queued + 200 + below(5000),
                                            end + 200 + below(20000),
                                            tells_queued ? queued + offset : 0,
                                            start + offset,
                                            end + offset};
        const int64_t placed = device_clock_place(&clock, &times);

        assert_in_range(placed, times.called + end - start, times.reported);
        worst = i < 100 ? 0 : MAX(worst, llabs(placed - end));
    }
    return worst;
}

static void a_drifting_clock_is_followed_within_microseconds(void **state)
{
    (void)state;
    assert_in_range(follow_device(-SECOND + 1, 0, true), 0, 500);
    assert_in_range(follow_device(INT64_C(1800000000) * SECOND, 50, true), 0, 3000);
    assert_in_range(follow_device(SECOND, -50, true), 0, 3000);
    assert_in_range(follow_device(SECOND, 0, false), 0, 2000);
}

static void overlapping_spans_count_once(void **state)
{
    enum { LENGTH = 4000 };

    (void)state;
    for (int round = 0; round < 100; round++) {
        struct coverage coverage = {0};
        bool is_covered[LENGTH + 100] = {false};
        int64_t covered = 0;

        for (int i = 0; i < round; i++) {
            const int64_t start = below(LENGTH), end = start + below(100);

            coverage_add(&coverage, start, end);
            for (int64_t at = start; at < end; is_covered[at++] = true)
                covered += !is_covered[at];
        }
        assert_int_equal(coverage_finish(&coverage), covered);
    }
}

static void many_spans_take_bounded_memory_and_a_late_one_fills_the_gaps(void **state)
{
    const int64_t count = INT64_C(5) * COVERAGE_WINDOW;

    (void)state;
    for (int has_late = 0; has_late <= 1; has_late++) {
        struct coverage coverage = {0};

        for (int64_t i = 0; i < count; i++)
            coverage_add(&coverage, (i ^ 1023) * 10, (i ^ 1023) * 10 + 3);
        if (has_late)
            coverage_add(&coverage, 0, count * 10);
        assert_in_range(coverage.open.capacity, 0, 2 * COVERAGE_WINDOW);
        assert_int_equal(coverage_finish(&coverage), count * (has_late ? 10 : 3));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_drifting_clock_is_followed_within_microseconds),
        cmocka_unit_test(overlapping_spans_count_once),
        cmocka_unit_test(many_spans_take_bounded_memory_and_a_late_one_fills_the_gaps),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
