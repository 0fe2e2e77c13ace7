/* Compares two profiles function by function, and tells changes from sampling noise. */
#ifndef VIGIL_PROFILE_DIFF_H
#define VIGIL_PROFILE_DIFF_H

#include "base/error.h"
#include "profile/profile.h"

struct diff_side {
    const struct profile *profile;
    size_t column;
    int64_t whole; /* the column's total before any filter */
};

struct change {
    int64_t before, after;
    double noise; /* A difference up to this is what sampling alone would give. */
};

struct diff_row {
    const char *name;
    struct change self, total;
};

struct diff {
    ARRAY(struct diff_row) rows;
    struct change total;
    const char *unit;
    /* The two profiles, with names and units that agree. They own the strings above. */
    struct profile *before, *after;
};

/* Fails if the columns measure different things. */
bool diff_profiles(const struct diff_side *before, const struct diff_side *after, struct diff *diff,
                   struct error *error);
/* The largest changes first, and those within noise last. */
void diff_sort(struct diff *diff, bool by_total);
void diff_free(struct diff *diff);

bool change_is_real(const struct change *change);
/* Whether it is real, and a growth by more than `fraction`. */
bool change_exceeds(const struct change *change, double fraction);

#endif
