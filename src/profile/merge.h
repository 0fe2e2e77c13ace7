/* Adds profiles up one at a time, so that memory follows distinct stacks and not files. */
#ifndef VIGIL_PROFILE_MERGE_H
#define VIGIL_PROFILE_MERGE_H

#include "base/error.h"
#include "profile/profile.h"

/* Set what comes before `lost_types`, and zero the rest. The caller frees `sum`. */
struct merge {
    const char *const *dropped_labels;
    size_t dropped_count;
    bool counts_runs;    /* Each is a run or a rank of its own, and the sum says how many. */
    bool lost_types;     /* Only the sample types that all have are kept. */
    struct profile *sum; /* NULL until the first is added */
};

/* Each profile must have the other's default sample type. Times and sizes go to the finer unit.
 * Durations add, and the longest period and earliest time win. Changes nothing on failure.
 * Check the result with profile_sums_fit(). */
bool merge_add(struct merge *merge, const struct profile *profile, struct error *error);

/* What a value in each of two units must be multiplied by for them to agree. False if they measure
 * different things. */
bool units_agree(const char *a, const char *b, int64_t *a_factor, int64_t *b_factor);
/* Saturates at INT64_MAX, which profile_sums_fit() refuses. */
int64_t scale_value(int64_t value, int64_t factor);

#endif
