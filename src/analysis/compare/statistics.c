/* A ratio r of the means is plausible if Student's test cannot tell new - r old from zero. Solving
 * that for r is a quadratic, whose roots are Fieller's interval. Unlike a test on logarithms it
 * takes zeros, and it is about the means, which the functions add up to. */
#include "analysis/compare/statistics.h"

#include <math.h>
#include <sys/param.h>

/* Past this, Student's distribution hardly narrows. */
enum { MOST_FREEDOM = 200, BISECTIONS = 50 };
/* In standard errors: 1.96 for a 95% interval, and 1.28 to get clear of it nine times in ten. */
#define DISTANCE_NEEDED 3.24

void tally_add(struct tally *tally, enum side side, double value)
{
    const double step = value - tally->mean[side];

    tally->mean[side] += step / (double)++tally->count[side];
    tally->squares[side] += step * (value - tally->mean[side]);
}

void tally_add_pair(struct tally *tally, double old, double new)
{
    const double step = old - tally->mean[OLD_SIDE];

    tally_add(tally, OLD_SIDE, old);
    tally_add(tally, NEW_SIDE, new);
    tally->products += step * (new - tally->mean[NEW_SIDE]);
    tally->is_paired = true;
}

/* The chance that |t| < sqrt(freedom) tan(angle), which is a finite series in the cosine. */
static double student_within(double angle, size_t freedom)
{
    const double cosine = cos(angle);
    double term = freedom % 2 ? cosine : 1, sum = 0;

    for (size_t power = freedom % 2; power + 2 <= freedom; power += 2) {
        sum += term;
        term *= cosine * cosine * (double)(power + 1) / (double)(power + 2);
    }
    return freedom % 2 ? (angle + sin(angle) * sum) * M_2_PI : sin(angle) * sum;
}

double student_quantile(double error, size_t freedom)
{
    double low = 0, high = M_PI_2;

    freedom = MIN(freedom, MOST_FREEDOM);
    for (int i = 0; i < BISECTIONS; i++) {
        const double middle = (low + high) / 2;

        *(1 - student_within(middle, freedom) > error ? &low : &high) = middle;
    }
    return sqrt((double)freedom) * tan(high);
}

/* A lone run is taken to vary as those of the other side do, or more if it is larger. */
static double run_variance(const struct tally *tally, enum side side)
{
    const enum side known = tally->count[side] > 1 ? side : !side;
    const double scale = tally->mean[known] > 0 ? tally->mean[side] / tally->mean[known] : 1;

    return tally->squares[known] / (double)(tally->count[known] - 1) * pow(MAX(scale, 1), 2);
}

/* Values that come in steps can agree by chance, so they are uncertain by half a step at least. */
static double mean_variance(const struct tally *tally, enum side side)
{
    return (run_variance(tally, side) + pow(tally->resolution / 2, 2)) / (double)tally->count[side];
}

static double mean_covariance(const struct tally *tally)
{
    const double count = (double)tally->count[OLD_SIDE];

    return tally->is_paired ? tally->products / (count - 1) / count : 0;
}

/* Of the new mean less `ratio` times the old. */
static double standard_error(const struct tally *tally, double ratio)
{
    return sqrt(fmax(mean_variance(tally, NEW_SIDE) - 2 * ratio * mean_covariance(tally) +
                         ratio * ratio * mean_variance(tally, OLD_SIDE),
                     0));
}

/* Welch's, unless the runs are paired. */
static size_t freedom_of(const struct tally *tally, double ratio)
{
    const size_t olds = tally->count[OLD_SIDE] - 1, news = tally->count[NEW_SIDE] - 1;
    const double old = ratio * ratio * mean_variance(tally, OLD_SIDE);
    const double new = mean_variance(tally, NEW_SIDE);

    if (tally->is_paired || !olds || !news || old + new == 0)
        return MAX(olds, news);
    return (size_t)fmax(pow(old + new, 2) / (old * old / (double)olds + new *new / (double)news),
                        (double)MIN(olds, news));
}

double tally_margin(const struct tally *tally, double error)
{
    return student_quantile(error, freedom_of(tally, 1)) * standard_error(tally, 1);
}

struct interval tally_interval(const struct tally *tally, double error)
{
    const double old = tally->mean[OLD_SIDE], new = tally->mean[NEW_SIDE];

    if (old <= 0)
        return (struct interval){new > 0 ? INFINITY : 0,
                                 new > tally_margin(tally, error) ? INFINITY : 0,
                                 new > 0 ? INFINITY : 0};

    /* For d = r - ratio, the bounds solve a d^2 - 2 b d - c = 0. */
    const double ratio = new / old, change = (new - old) / old;
    const double t2 = pow(student_quantile(error, freedom_of(tally, ratio)), 2);
    const double a = old * old - t2 * mean_variance(tally, OLD_SIDE);
    const double b = t2 * (ratio * mean_variance(tally, OLD_SIDE) - mean_covariance(tally));
    const double c = t2 * pow(standard_error(tally, ratio), 2);
    const double root = sqrt(b * b + a * c);

    if (a > 0)
        return (struct interval){change, fmax(change + (b - root) / a, -1),
                                 change + (b + root) / a};
    /* The old mean may be zero, so the ratio has no upper bound. Negative ratios are no concern. */
    const bool has_low = b + root > 0 && new *new > t2 *mean_variance(tally, NEW_SIDE);

    return (struct interval){change, has_low ? change - c / (b + root) : -1, INFINITY};
}

double tally_spread(const struct tally *tally)
{
    double spread = 0;

    for (enum side side = 0; side < SIDES; side++)
        if (tally->mean[side] > 0)
            spread = fmax(spread, sqrt(run_variance(tally, side)) / tally->mean[side]);
    return spread;
}

double tally_runs_needed(const struct tally *tally, double limit)
{
    const double distance = tally->mean[NEW_SIDE] - (1 + limit) * tally->mean[OLD_SIDE];
    const double runs =
        2 / (1 / (double)tally->count[OLD_SIDE] + 1 / (double)tally->count[NEW_SIDE]);

    if (distance == 0)
        return INFINITY;
    return ceil(runs *
                fmax(pow(DISTANCE_NEEDED * standard_error(tally, 1 + limit) / distance, 2), 2));
}
