/* An arena counts for the function that happened to need it, and not for those that fill it. That
 * luck is the same in every run of one version, so repeating the runs does not show it. */
#ifndef VIGIL_ANALYSIS_COMPARE_ARENAS_H
#define VIGIL_ANALYSIS_COMPARE_ARENAS_H

#include "analysis/compare/diff.h"

/* Sets the least noise of the rows, which must still be indexed by their names' strings. */
void diff_allow_for_arenas(struct diff *diff, const struct diff_side sides[2]);

#endif
