/* The agent's gaps and the recorder's weights together give unbiased estimates with honest errors.
 */
#include "base/alloc.h"
#include "base/map.h"
#include "capture/accounts/heap/estimate.h"
#include "capture/accounts/heap/gauge.h"
#include "capture/accounts/heap/peak.h"
#include "profile/load/memory/shares.h"
#include "wire/sampling.h"
#include "wire/slot.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { TRIALS = 400, BLOCKS = 20000 };

static uint64_t draw(void)
{
    static uint64_t counter;

    return hash_mix(hash_mix(++counter));
}

static void gaps_are_the_exponential_quantiles(void **state)
{
    (void)state;
    for (int i = 0; i < 100000; i++) {
        const uint64_t random = draw() >> i % 50, mean = UINT64_C(1) << (6 + i % 30);
        const double exact = -(double)mean * log(ldexp((double)(random | 1), -64));

        assert_true(fabs((double)sampling_gap(mean, random) - exact) <= 1 + (double)mean * 2e-7);
    }
    assert_int_equal(sampling_gap(64, UINT64_MAX), 1);
}

/* Mostly tiny blocks, with a large one at a fixed beat. */
static uint64_t block_size(size_t index)
{
    return index % 1000 == 999 ? 300000 : index % 7 == 0 ? 2000 : 8 + index % 40;
}

/* With `adapts`, the rate backs off with every few samples, as it does in a busy program. */
static struct heap_estimate sample_once(uint64_t rate, bool adapts)
{
    struct heap_estimate sum = {0};
    uint64_t countdown = sampling_gap(rate, draw()), samples = 0;

    for (size_t i = 0; i < BLOCKS; i++) {
        if (block_size(i) < countdown) {
            countdown -= block_size(i);
            continue;
        }

        const struct heap_estimate one = heap_estimate(block_size(i), rate);

        sum = (struct heap_estimate){sum.objects + one.objects, sum.bytes + one.bytes,
                                     sum.variance + one.variance};
        rate *= adapts && ++samples % 16 == 0 && rate < 100000 ? 4 : 1;
        countdown = sampling_gap(rate, draw());
    }
    return sum;
}

static void check_estimates(uint64_t rate, bool adapts)
{
    double truth = 0, bytes = 0, objects = 0, squared_objects = 0, variance = 0, covered = 0;

    for (size_t i = 0; i < BLOCKS; i++)
        truth += (double)block_size(i);
    for (int trial = 0; trial < TRIALS; trial++) {
        const struct heap_estimate estimate = sample_once(rate, adapts);
        const double miss = (double)estimate.objects / OBJECT_SCALE - BLOCKS;

        bytes += (double)estimate.bytes;
        variance += estimate.variance;
        objects += miss;
        squared_objects += miss * miss;
        covered += fabs((double)estimate.bytes - truth) <= 1.96 * sqrt(estimate.variance);
    }
    assert_true(fabs(bytes - TRIALS * truth) < 4 * sqrt(variance));
    assert_true(fabs(objects) < 4 * sqrt(squared_objects));
    assert_in_range(100 * covered / TRIALS, 90, 98);
}

static void fixed_rates_are_unbiased(void **state)
{
    (void)state;
    check_estimates(64, false);
    check_estimates(4096, false);
    check_estimates(128 << 10, false);
}

static void a_rate_that_reacts_to_the_samples_is_unbiased_too(void **state)
{
    (void)state;
    check_estimates(64, true);
}

/* Returns the samples of ten seconds of allocation at this speed. */
static int64_t allocate_for_a_while(struct pace *pace, int64_t *now, double bytes_a_second)
{
    int64_t samples = 0;

    for (const int64_t end = *now + 10 * SECOND; *now < end; samples++) {
        *now += (int64_t)((double)sampling_gap(pace_rate(pace), draw()) / bytes_a_second * SECOND);
        pace_count_sample(pace, 0, *now);
    }
    return samples;
}

static void the_rate_follows_the_program_both_ways(void **state)
{
    struct pace pace = {0};
    int64_t now = 0;

    (void)state;
    pace_begin(&pace, now);
    allocate_for_a_while(&pace, &now, 1e4);
    assert_int_equal(pace_rate(&pace), HEAP_RATE_FINEST);
    assert_in_range(allocate_for_a_while(&pace, &now, 5e7), 5000, 12000);
    allocate_for_a_while(&pace, &now, 5e9);
    assert_int_equal(pace_rate(&pace), HEAP_RATE_COARSEST);
    assert_in_range(allocate_for_a_while(&pace, &now, 2e6), 4000, 12000);
}

static void large_stacks_that_pile_up_coarsen_the_rate(void **state)
{
    struct pace small = {0}, large = {0};

    (void)state;
    pace_begin(&small, 0);
    pace_begin(&large, 0);
    for (int64_t now = 0; now < 100 * MILLISECOND; now += 2 * MILLISECOND) {
        pace_count_sample(&small, 4 << 10, now);
        pace_count_sample(&large, 256 << 10, now);
    }
    assert_int_equal(pace_rate(&small), HEAP_RATE_FINEST);
    assert_true(pace_rate(&large) > 8 * HEAP_RATE_FINEST);
}

/* The peak of a steady heap of 10 MiB that turns over many times, with its variance. */
static struct heap_estimate estimate_steady_peak(void)
{
    enum { HELD = 320, SIZE = 32 << 10, RATE = 128 << 10, TURNS = 40 };
    struct heap_gauge gauge = {.uncounted = HEAP_UNMEASURED};
    struct gauge_sample held[HELD] = {0};
    struct heap_estimate peak = {0};
    int64_t sum = 0, highest = 0;
    const int64_t weight = heap_estimate(SIZE, RATE).bytes;

    for (size_t i = 0; i < (size_t)HELD * TURNS; i++) {
        struct gauge_sample *sample = &held[i % HELD];

        gauge_change(&gauge, sample, -1);
        sum -= sample->size ? weight : 0;
        *sample = (struct gauge_sample){sampling_gap(RATE, draw()) <= SIZE ? SIZE : 0, SIZE, RATE,
                                        draw()};
        gauge_change(&gauge, sample, 1);
        sum += sample->size ? weight : 0;

        const struct gauge_reading reading = gauge_read(&gauge);

        if (sum + reading.rank > highest) {
            highest = sum + reading.rank;
            peak = (struct heap_estimate){0, sum + reading.height, reading.variance};
        }
    }
    return peak;
}

static void a_peak_that_cannot_be_measured_is_estimated_without_bias(void **state)
{
    double bytes = 0, variance = 0, covered = 0;

    (void)state;
    for (int trial = 0; trial < TRIALS; trial++) {
        const struct heap_estimate peak = estimate_steady_peak();

        bytes += (double)peak.bytes;
        variance += peak.variance;
        covered += fabs((double)peak.bytes - (10 << 20)) <= 1.96 * sqrt(peak.variance);
    }
    assert_true(fabs(bytes - TRIALS * (double)(10 << 20)) < 4 * sqrt(variance));
    assert_in_range(100 * covered / TRIALS, 90, 98);
}

static double noise(void)
{
    return (ldexp((double)draw(), -64) - 0.5) * sqrt(12);
}

/* The conversion from room errs by 2% at each moment. */
static bool offer(struct peak *peak, int64_t size, int64_t room, uint64_t samples)
{
    const double error = (double)size / 50;
    const int64_t told = size + llround(error * noise());

    return peak_offer(peak, &(struct height){told, told, told, room, error * error}, samples);
}

static void the_error_of_a_conversion_does_not_choose_the_peak(void **state)
{
    enum { LEVEL = 1 << 20, MOMENTS = 1000 };
    double sum = 0;

    (void)state;
    for (int trial = 0; trial < TRIALS; trial++) {
        struct peak peak = {0};

        for (uint64_t i = 0; i < MOMENTS; i++)
            offer(&peak, LEVEL, LEVEL + llround(100 * noise()), i);
        sum += (double)peak.at.fair;
        assert_true(peak.samples > MOMENTS * 3 / 4);
        assert_false(offer(&peak, LEVEL / 2, 2 * LEVEL, 2 * MOMENTS));
        assert_true(offer(&peak, 2 * LEVEL, LEVEL / 2, 2 * MOMENTS));
    }
    assert_true(fabs(sum / TRIALS - LEVEL) < 4 * LEVEL / 50.0 / sqrt(TRIALS));
}

/* Blocks of 40 bytes fill their room and stay. Ten times as many, of 10 bytes in 24, come and go.
 */
static void brief_blocks_with_other_padding_widen_the_error(void **state)
{
    enum { KEPT = 4000, RATE = 32 << 10 };
    int covered = 0;

    (void)state;
    for (int trial = 0; trial < TRIALS; trial++) {
        struct heap_gauge gauge = {.coarsest_rate = RATE};
        int64_t bytes = 0;

        for (int i = 0; i < 11 * KEPT; i++) {
            const bool stays = i % 11 == 0;
            const struct gauge_sample block = {stays ? 40 : 10, stays ? 40 : 24, RATE, draw()};

            if (ldexp((double)draw(), -64) * RATE < (double)block.size) {
                gauge_change(&gauge, &block, 1);
                if (stays)
                    bytes += heap_estimate(block.size, RATE).bytes;
                else
                    gauge_change(&gauge, &block, -1);
            } else if (stays) {
                gauge.objects++;
                gauge.room += (int64_t)block.room;
            }
        }

        const struct gauge_reading reading = gauge_read(&gauge);

        covered +=
            fabs((double)(bytes + reading.bytes - 40L * KEPT)) <= 1.96 * sqrt(reading.variance);
    }
    assert_in_range(100 * covered / TRIALS, 90, 100);
}

/* Blocks of 1,100 bytes in a room of 1,280 turn over. */
static void the_rough_size_of_a_level_heap_ignores_which_blocks_are_samples(void **state)
{
    enum { HELD = 1000, SIZE = 1100, ROOM = 1280, RATE = 64 << 10 };
    const struct gauge_sample block = {SIZE, ROOM, RATE};
    struct heap_gauge gauge = {HELD, (int64_t)HELD * ROOM, .coarsest_rate = RATE};
    const int64_t rough = gauge_read(&gauge).rough;

    (void)state;
    for (int samples = 1; samples < 40; samples++) {
        gauge.objects--;
        gauge.room -= ROOM;
        gauge_change(&gauge, &block, 1);
        assert_int_equal(samples * heap_estimate(SIZE, RATE).bytes + gauge_read(&gauge).rough,
                         rough);
    }
}

/* Earlier blocks filled their room. Of 10,000 that do not, chance has left two samples. */
static void two_samples_convert_a_heap_of_blocks_like_them(void **state)
{
    enum { HELD = 10000, SIZE = 1100, ROOM = 1280, RATE = 512 << 10 };
    const struct gauge_sample earlier = {16384, 16384, RATE}, block = {SIZE, ROOM, RATE};
    struct heap_gauge gauge = {HELD - 2, (HELD - 2L) * ROOM, .coarsest_rate = RATE};

    (void)state;
    for (int i = 0; i < 1000; i++) {
        gauge_change(&gauge, &earlier, 1);
        gauge_change(&gauge, &earlier, -1);
    }
    gauge_change(&gauge, &block, 1);
    gauge_change(&gauge, &block, 1);
    assert_in_range(2 * heap_estimate(SIZE, RATE).bytes + gauge_read(&gauge).bytes,
                    0.98 * HELD * SIZE, 1.02 * HELD * SIZE);
}

static int64_t left_unsampled(int64_t total, int64_t sampled, double error)
{
    struct heap_share shares[] = {{1, true, 1, {total}}, {1, false, 1, {sampled, error * error}}};

    heap_share_out(shares, COUNT(shares));
    assert_int_equal(shares[0].amount.bytes + shares[1].amount.bytes, total);
    return shares[0].amount.bytes;
}

/* One burst of 64 MiB in 30,000 has as few samples as the first. */
static void only_what_chance_cannot_explain_is_unsampled(void **state)
{
    (void)state;
    assert_int_equal(left_unsampled(64 << 20, 60000000, 1200000), 0);
    assert_int_equal(left_unsampled(5000000, 100000, 10000), 4900000);
}

static void rate_one_is_exact(void **state)
{
    const struct heap_estimate estimate = heap_estimate(3, 1);

    (void)state;
    assert_true(estimate.bytes == 3 && estimate.objects == OBJECT_SCALE && estimate.variance == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gaps_are_the_exponential_quantiles),
        cmocka_unit_test(fixed_rates_are_unbiased),
        cmocka_unit_test(a_rate_that_reacts_to_the_samples_is_unbiased_too),
        cmocka_unit_test(the_rate_follows_the_program_both_ways),
        cmocka_unit_test(large_stacks_that_pile_up_coarsen_the_rate),
        cmocka_unit_test(a_peak_that_cannot_be_measured_is_estimated_without_bias),
        cmocka_unit_test(the_error_of_a_conversion_does_not_choose_the_peak),
        cmocka_unit_test(the_rough_size_of_a_level_heap_ignores_which_blocks_are_samples),
        cmocka_unit_test(two_samples_convert_a_heap_of_blocks_like_them),
        cmocka_unit_test(brief_blocks_with_other_padding_widen_the_error),
        cmocka_unit_test(only_what_chance_cannot_explain_is_unsampled),
        cmocka_unit_test(rate_one_is_exact),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
