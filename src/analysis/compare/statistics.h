/* The arithmetic of comparing two sets of runs. It knows nothing of profiles, and does no I/O.
 * An `error` is the chance, on both sides together, that an interval misses the truth. */
#ifndef VIGIL_ANALYSIS_COMPARE_STATISTICS_H
#define VIGIL_ANALYSIS_COMPARE_STATISTICS_H

#include <stdbool.h>
#include <stddef.h>

enum side { OLD_SIDE, NEW_SIDE, SIDES };

/* One amount in each run. A zeroed tally is empty. Fill it with pairs or with single values, until
 * each side has a run and one side has two. */
struct tally {
    double resolution; /* the step in which the amount is sampled, or 0 */
    size_t count[SIDES];
    double mean[SIDES];
    /* Private. */
    double squares[SIDES], products;
    bool is_paired;
};

void tally_add(struct tally *tally, enum side side, double value);
/* For runs made one after the other, so that what slowed both cancels out. */
void tally_add_pair(struct tally *tally, double old, double new);

/* The new mean over the old, less one: 0.1 is 10% more. What has no bound is INFINITY. */
struct interval {
    double change, low, high;
};

struct interval tally_interval(const struct tally *tally, double error);
/* How far the difference of the means may be from the truth. */
double tally_margin(const struct tally *tally, double error);
/* The standard deviation of a run over the mean, on the side where that is larger. */
double tally_spread(const struct tally *tally);
/* How many runs a side would probably tell the change from `limit`; INFINITY if it is the limit. */
double tally_runs_needed(const struct tally *tally, double limit);

/* The t that Student's distribution exceeds in size with this chance. */
double student_quantile(double error, size_t freedom);

#endif
