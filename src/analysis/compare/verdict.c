#include "analysis/compare/verdict.h"

#include "base/alloc.h"

#include <math.h>

#define EARLY_ERROR 0.0025
#define FUNCTIONS_ERROR 0.01
/* A change is known well enough to within this, or to within a third of itself. */
#define PRECISION 0.02

/* A change takes more runs to explain than to see. */
enum { STRICTNESS = 5, FEWEST_PAIRS_TO_EXPLAIN = 10 };

/* All even, so that each side has gone first equally often. */
static const size_t looks[] = {6, 8, 10, 14, 20, 28, 38};

double early_error(size_t pairs)
{
    for (size_t i = 0; i < COUNT(looks); i++)
        if (looks[i] == pairs)
            return EARLY_ERROR;
    return 0;
}

double last_error(void)
{
    const size_t count = COUNT(looks);

    return WHOLE_ERROR - EARLY_ERROR * (double)count;
}

double change_error(double error)
{
    return error / STRICTNESS;
}

bool has_changed(const struct tally *tally, double error)
{
    return fabs(tally->mean[NEW_SIDE] - tally->mean[OLD_SIDE]) >
           tally_margin(tally, change_error(error));
}

enum verdict verdict_of(const struct tally *tally, double error, double limit)
{
    const struct interval interval = tally_interval(tally, error);

    if (interval.high <= limit)
        return VERDICT_WITHIN;
    return interval.low > limit && has_changed(tally, error) ? VERDICT_OVER : VERDICT_CANNOT_TELL;
}

static bool awaits_explanation(const struct tally *tally, double error)
{
    return tally->count[OLD_SIDE] < FEWEST_PAIRS_TO_EXPLAIN && has_changed(tally, error);
}

bool is_decided(const struct tally *tally, double error, double limit)
{
    return verdict_of(tally, error, limit) != VERDICT_CANNOT_TELL &&
           !awaits_explanation(tally, error);
}

bool is_settled(const struct tally *tally, double error, double negligible)
{
    const double difference = fabs(tally->mean[NEW_SIDE] - tally->mean[OLD_SIDE]);
    const double enough = fmax(fmax(PRECISION * tally->mean[OLD_SIDE], difference / 3), negligible);

    return tally_margin(tally, error) <= enough && !awaits_explanation(tally, error);
}

double function_error(double error, double share)
{
    return fmin(error, FUNCTIONS_ERROR) * share;
}
