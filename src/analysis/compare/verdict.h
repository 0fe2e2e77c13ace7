/* When to look at the runs so far, and what may then be claimed.
 *
 * Each look is a chance to be wrong, so the looks share one error of 5%: every early one gets a
 * small part, and the last one the rest. Wherever the runs stop, the interval is then right 95
 * times in 100. */
#ifndef VIGIL_ANALYSIS_COMPARE_VERDICT_H
#define VIGIL_ANALYSIS_COMPARE_VERDICT_H

#include "analysis/compare/statistics.h"

#define WHOLE_ERROR 0.05

enum { MOST_PAIRS = 50 };

enum verdict { VERDICT_WITHIN, VERDICT_OVER, VERDICT_CANNOT_TELL };

/* The error of a look after so many pairs; 0 if none is due. */
double early_error(size_t pairs);
/* That of the look after the last pair, if there could have been early ones. */
double last_error(void);

/* The error for the claim that a total has changed at all. It is a fifth of the interval's, since
 * several totals are compared at once. */
double change_error(double error);
bool has_changed(const struct tally *tally, double error);
/* Over the limit only if it has also changed, so equal programs rarely fail at any limit. */
enum verdict verdict_of(const struct tally *tally, double error, double limit);

/* Whether more pairs would add little, with a limit and without one. Differences below
 * `negligible` are of no interest. */
bool is_decided(const struct tally *tally, double error, double limit);
bool is_settled(const struct tally *tally, double error, double negligible);

/* The error for a test of one function of many, which has this share of what all of them have. The
 * shares do not depend on the side, so they may weigh the tests. */
double function_error(double error, double share);

#endif
