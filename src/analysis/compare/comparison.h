/* What every form of a comparison shows: totals with their intervals, a verdict, and the functions
 * that explain them. Amounts are means for one run. */
#ifndef VIGIL_ANALYSIS_COMPARE_COMPARISON_H
#define VIGIL_ANALYSIS_COMPARE_COMPARISON_H

#include "analysis/compare/diff.h"
#include "analysis/compare/verdict.h"

struct measure {
    const char *key, *name, *unit; /* as in "cpu", "CPU time", "nanoseconds" */
    const char *missing;           /* why it was not measured, or NULL */
    struct tally tally;
    struct interval interval;
    bool is_real;
};

struct cause {
    const struct diff_row *row;
    bool is_total;      /* The change is spread over what it calls. */
    const char *under;  /* the caller that the change came through, or NULL */
    const char *inside; /* the system function that it called and that changed, or NULL */
};

struct breakdown {
    const char *key, *name;
    struct diff diff;
    ARRAY(struct cause) causes; /* the largest first */
};

enum stop {
    STOP_NOT_YET,
    STOP_AS_ASKED,
    STOP_WHEN_CLEAR,
    STOP_AT_MOST_PAIRS,
    STOP_AT_TIME,
    STOP_INTERRUPTED
};

struct comparison {
    const char *program, *sides[SIDES]; /* the commands, or a line on each side's profiles */
    size_t runs[SIDES];
    bool ran_commands; /* in pairs; else it is of profiles, and has one measure and one breakdown */
    enum stop stop;
    const char *folder; /* where the runs are kept, or NULL */
    const char *doubt;  /* why the runs cannot really be compared, or NULL */
    double error;       /* of this look; see verdict.h */

    ARRAY(struct measure) measures;
    ARRAY(struct breakdown) breakdowns;

    bool has_limit;
    double limit;
    size_t judged; /* a measure */
    enum verdict verdict;
};

/* Without this, intervals and verdict rest on sampling noise alone. */
static inline bool knows_variation(const struct comparison *comparison)
{
    return comparison->runs[OLD_SIDE] + comparison->runs[NEW_SIDE] > SIDES;
}

/* One side's profiles of one kind. All have the same sample types. */
typedef ARRAY(struct diff_side) run_profiles;

/* Compares the sides function by function, with the noise that the runs themselves show. `totals`
 * may be NULL. Fails if the profiles measure different things. */
bool breakdown_make(const struct comparison *comparison, const run_profiles runs[SIDES],
                    struct breakdown *breakdown, struct tally *totals, struct error *error);
/* Picks the causes, once the rows are sorted. With `needs_cause`, the likeliest are given where
 * none is beyond chance. */
void breakdown_explain(struct breakdown *breakdown, bool needs_cause);

/* Gives the measures their intervals, and the comparison its verdict. */
void comparison_judge(struct comparison *comparison);
void comparison_free(struct comparison *comparison);

#endif
