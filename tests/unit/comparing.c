/* The statistics of `vigil compare`: against tables, and by a seeded simulation of whole trials. */
#include "analysis/compare/verdict.h"
#include "base/alloc.h"
#include "base/map.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { TRIALS = 2000, FUNCTIONS = 200 };

static uint64_t seed;

static double uniform(void)
{
    return ((double)(hash_mix(hash_mix(++seed)) >> 11) + 0.5) / 0x1p53;
}

static double normal(void)
{
    return sqrt(-2 * log(uniform())) * cos(2 * M_PI * uniform());
}

/* Each gives what a run takes, as a multiple of its true cost. `pair` counts from 0. */
typedef double machine(size_t pair);

static double noisy(size_t pair)
{
    (void)pair;
    return 1 + 0.1 * normal();
}

/* One run in ten is disturbed, and takes up to twice as long. */
static double spiky(size_t pair)
{
    return noisy(pair) * (uniform() < 0.1 ? 1 + uniform() : 1);
}

/* The load comes and goes, but slowly enough for a pair to share it. */
static double drifting(size_t pair)
{
    return noisy(pair) * (pair / 4 % 2 ? 1.3 : 0.7);
}

struct outcomes {
    int verdicts[VERDICT_CANNOT_TELL + 1], covered, changed;
    size_t pairs;
};

/* Stops as `vigil compare` does; a limit of NAN is none. */
static struct outcomes simulate(const char *name, machine *run, double growth, double limit)
{
    struct outcomes outcomes = {0};

    seed = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        struct tally tally = {0};
        double error = 0;

        for (size_t pairs = 1; error == 0; pairs++) {
            const double old = run(pairs - 1), early = early_error(pairs);

            tally_add_pair(&tally, old, (1 + growth) * run(pairs - 1));
            if (early > 0 &&
                (isnan(limit) ? is_settled(&tally, early, 0) : is_decided(&tally, early, limit)))
                error = early;
            else if (pairs == MOST_PAIRS)
                error = last_error();
        }

        const struct interval interval = tally_interval(&tally, error);

        outcomes.verdicts[verdict_of(&tally, error, limit)]++;
        outcomes.covered += interval.low <= growth && growth <= interval.high;
        outcomes.changed += has_changed(&tally, error);
        outcomes.pairs += tally.count[OLD_SIDE];
    }
    print_message("%s, %+.0f%% at a limit of %.0f%%: of %d, %d within, %d over, %d unclear; %d "
                  "intervals right; %d changed; %zu pairs\n",
                  name, 100 * growth, 100 * limit, TRIALS, outcomes.verdicts[VERDICT_WITHIN],
                  outcomes.verdicts[VERDICT_OVER], outcomes.verdicts[VERDICT_CANNOT_TELL],
                  outcomes.covered, outcomes.changed, outcomes.pairs / TRIALS);
    return outcomes;
}

static void equal_programs_fail_under_once_in_a_hundred_at_any_limit(void **state)
{
    static const struct {
        const char *name;
        machine *run;
    } machines[] = {{"noisy", noisy}, {"spiky", spiky}, {"drifting", drifting}};

    (void)state;
    for (size_t i = 0; i < COUNT(machines); i++)
        for (int percent = 0; percent <= 10; percent += 10) {
            const struct outcomes got =
                simulate(machines[i].name, machines[i].run, 0, percent / 100.0);

            assert_true(got.verdicts[VERDICT_OVER] < TRIALS / 100);
            /* One in a hundred, with room for the simulation's own noise. */
            assert_true(got.changed < TRIALS * 15 / 1000);
        }
}

static void a_fifth_more_work_is_caught_at_a_limit_of_a_tenth(void **state)
{
    (void)state;
    assert_true(simulate("noisy", noisy, 0.2, 0.1).verdicts[VERDICT_OVER] >= TRIALS * 95 / 100);
    assert_true(simulate("drifting", drifting, 0.2, 0.1).verdicts[VERDICT_OVER] >=
                TRIALS * 95 / 100);
    assert_true(simulate("spiky", spiky, 0.2, 0.1).verdicts[VERDICT_WITHIN] < TRIALS / 100);
}

static void intervals_hold_wherever_the_runs_stop(void **state)
{
    (void)state;
    assert_true(simulate("noisy", noisy, 0.1, 0.1).covered >= TRIALS * 95 / 100);
    assert_true(simulate("spiky", spiky, 0.1, 0.1).covered >= TRIALS * 95 / 100);
    assert_true(simulate("noisy", noisy, 0.3, NAN).covered >= TRIALS * 95 / 100);
}

static void unpaired_intervals_hold_for_sides_of_any_size(void **state)
{
    static const size_t sizes[][SIDES] = {{2, 2}, {3, 3}, {1, 5}, {5, 1}, {3, 12}, {20, 20}};

    (void)state;
    seed = 0;
    for (size_t i = 0; i < COUNT(sizes); i++) {
        int covered = 0;

        for (int trial = 0; trial < TRIALS; trial++) {
            struct tally tally = {0};

            for (enum side side = 0; side < SIDES; side++)
                for (size_t run = 0; run < sizes[i][side]; run++)
                    tally_add(&tally, side, (side ? 1.5 : 1) * noisy(run));

            const struct interval interval = tally_interval(&tally, WHOLE_ERROR);

            covered += interval.low <= 0.5 && 0.5 <= interval.high;
        }
        assert_in_range(covered, TRIALS * 93 / 100, TRIALS - 1);
    }
}

/* Counts of samples, from hundreds down to one in many runs. */
static void among_many_equal_functions_none_is_singled_out(void **state)
{
    int alarms = 0;
    double sum = 0;

    (void)state;
    seed = 0;
    for (int rank = 1; rank <= FUNCTIONS; rank++)
        sum += 1.0 / (rank * rank);
    for (int trial = 0; trial < TRIALS / 4; trial++) {
        bool has_alarm = false;

        for (int rank = 1; rank <= FUNCTIONS; rank++) {
            const double share = 1.0 / (rank * rank) / sum, mean = 1000 * share;
            struct tally tally = {.resolution = 1};

            for (int pair = 0; pair < 6; pair++) {
                const double old = floor(fmax(mean + sqrt(mean) * normal(), 0) + uniform());

                tally_add_pair(&tally, old,
                               floor(fmax(mean + sqrt(mean) * normal(), 0) + uniform()));
            }
            has_alarm |= fabs(tally.mean[NEW_SIDE] - tally.mean[OLD_SIDE]) >
                         tally_margin(&tally, function_error(WHOLE_ERROR, share));
        }
        alarms += has_alarm;
    }
    assert_true(alarms <= TRIALS / 4 * 2 / 100);
}

static void quantiles_are_those_of_the_tables(void **state)
{
    (void)state;
    assert_float_equal(student_quantile(0.05, 1), 12.706, 0.001);
    assert_float_equal(student_quantile(0.05, 2), 4.303, 0.001);
    assert_float_equal(student_quantile(0.01, 9), 3.250, 0.001);
    assert_float_equal(student_quantile(0.001, 30), 3.646, 0.001);
    assert_float_equal(student_quantile(0.05, 100000), 1.972, 0.001);
}

static struct tally pairs_of(const double *old, const double *new, size_t count)
{
    struct tally tally = {0};

    for (size_t i = 0; i < count; i++)
        tally_add_pair(&tally, old[i], new[i]);
    return tally;
}

/* At each bound, new - r old is just as far from zero as Student allows. */
static void the_bounds_are_where_the_test_tips(void **state)
{
    const double old[] = {100, 120, 90, 105}, new[] = {130, 141, 118, 150};
    const struct tally tally = pairs_of(old, new, 4);
    const struct interval interval = tally_interval(&tally, 0.05);

    (void)state;
    for (int i = 0; i < 2; i++) {
        struct tally scaled = {0};

        for (size_t run = 0; run < 4; run++)
            tally_add_pair(&scaled, (1 + (i ? interval.high : interval.low)) * old[run], new[run]);
        assert_float_equal(fabs(scaled.mean[NEW_SIDE] - scaled.mean[OLD_SIDE]),
                           tally_margin(&scaled, 0.05), 1e-4);
    }
    assert_true(interval.low < interval.change && interval.change < interval.high);
}

static void steady_amounts_and_zeros_have_exact_answers(void **state)
{
    const double none[] = {0, 0}, some[] = {1000, 1000}, more[] = {1100, 1100}, wild[] = {1, 9};
    const struct tally same = pairs_of(some, some, 2), grown = pairs_of(some, more, 2);
    const struct tally nothing = pairs_of(none, none, 2), fresh = pairs_of(none, some, 2);
    const struct tally gone = pairs_of(some, none, 2), unsure = pairs_of(wild, some, 2);

    (void)state;
    assert_int_equal(verdict_of(&same, 0.05, 0), VERDICT_WITHIN);
    assert_int_equal(verdict_of(&grown, 0.05, 0.1), VERDICT_WITHIN);
    assert_int_equal(verdict_of(&grown, 0.05, 0.099), VERDICT_OVER);
    assert_int_equal(verdict_of(&nothing, 0.05, 0), VERDICT_WITHIN);
    assert_int_equal(verdict_of(&fresh, 0.05, 10), VERDICT_OVER);
    assert_true(tally_interval(&gone, 0.05).high == -1);
    assert_true(isinf(tally_interval(&unsure, 0.05).high));
    assert_int_equal(verdict_of(&unsure, 0.05, 0.1), VERDICT_OVER);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quantiles_are_those_of_the_tables),
        cmocka_unit_test(the_bounds_are_where_the_test_tips),
        cmocka_unit_test(steady_amounts_and_zeros_have_exact_answers),
        cmocka_unit_test(equal_programs_fail_under_once_in_a_hundred_at_any_limit),
        cmocka_unit_test(a_fifth_more_work_is_caught_at_a_limit_of_a_tenth),
        cmocka_unit_test(intervals_hold_wherever_the_runs_stop),
        cmocka_unit_test(unpaired_intervals_hold_for_sides_of_any_size),
        cmocka_unit_test(among_many_equal_functions_none_is_singled_out),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
