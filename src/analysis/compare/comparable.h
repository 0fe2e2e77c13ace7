/* Whether two profiles stand for the same job, so that a verdict on them means something. A run
 * that crashed early, or a function that was renamed, must not pass for being fast. */
#ifndef VIGIL_ANALYSIS_COMPARE_COMPARABLE_H
#define VIGIL_ANALYSIS_COMPARE_COMPARABLE_H

#include "analysis/compare/comparison.h"
#include "profile/selection.h"

/* Each fails with the cause. `names` are the two profiles' for the user. */
bool runs_are_comparable(const struct diff_side sides[2], const char *const names[2],
                         struct error *error);
/* `runs` are what passed the selection, and `diff` was made from them. */
bool selections_are_comparable(const run_profiles runs[SIDES], const struct diff *diff,
                               const struct selection *selection, struct error *error);

#endif
