/* Compares two profiles function by function, and tells changes from sampling noise. */
#ifndef VIGIL_ANALYSIS_COMPARE_DIFF_H
#define VIGIL_ANALYSIS_COMPARE_DIFF_H

#include "base/error.h"
#include "profile/profile.h"

struct diff_side {
    const struct profile *profile;
    size_t column;
    int64_t whole;    /* the column's total before any filter */
    bool had_samples; /* likewise, in any column */
    size_t runs;      /* If several were added up, their mean is compared. */
};

struct change {
    int64_t before, after;
    double noise;       /* A difference up to this is what chance alone would give. */
    double least_noise; /* what no number of runs lessens */
};

struct diff_row {
    const char *name;
    struct change own, self, total; /* as in hotspots.h */
    bool is_own;                    /* It is the user's code. */
};

/* How one side was sampled. */
struct evidence {
    int column; /* the one that tells how many hits a value rests on; -1 if nothing was sampled */
    double per_hit, whole;
    double largest_hit; /* 0 if unknown */
    double per_value;   /* the column's total for each unit of the compared one's */
    double precision;   /* of a heap's total, if that was measured; else 0 */
    bool has_garbage, is_clock;
};

struct diff {
    ARRAY(struct diff_row) rows;
    struct change total;
    const char *unit, *program; /* The program is the new one, and may be "". */
    /* The two profiles, with names and units that agree. They own the strings above. */
    struct profile *before, *after;
    size_t before_column, after_column;
    bool has_system; /* after diff_include_system() */
    struct evidence evidence[2];
    bool *has_changed; /* private */
};

/* Fails if the columns measure different things. */
bool diff_profiles(const struct diff_side *before, const struct diff_side *after, struct diff *diff,
                   struct error *error);
/* Treats system code as any other, so that `own` is `self`. */
void diff_include_system(struct diff *diff);
/* The largest changes first, and those within noise last. */
void diff_sort(struct diff *diff, bool by_total);
void diff_free(struct diff *diff);

/* For any two amounts, taken to be made of samples of the usual size. */
bool diff_is_real(const struct diff *diff, int64_t before, int64_t after);
/* For a part of a function's amount, such as one stack's or one line's. */
bool diff_part_is_real(const struct diff *diff, const char *function, int64_t before,
                       int64_t after);
bool change_is_real(const struct change *change);
/* Whether it is real, and a growth by more than `fraction`. */
bool change_exceeds(const struct change *change, double fraction);

/* For a caller that knows the noise better, from the runs that the sides are made of. */

/* A copy of one such run, with the names and the unit of the diff of `sides`. */
struct profile *diff_rename(const struct diff_side sides[2], bool after,
                            const struct diff_side *part);
/* What one sample weighs, or 0. */
double diff_resolution(const struct diff *diff);
/* After replacing the noise: no part of a function is real unless the function's change is. */
void diff_trust_rows(struct diff *diff);

#endif
