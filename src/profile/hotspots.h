/* Where the values of one column lie. Functions are told apart by name, and an inlined function is
 * a function like any other. A stack adds to a total once, however deep the recursion. */
#ifndef VIGIL_PROFILE_HOTSPOTS_H
#define VIGIL_PROFILE_HOTSPOTS_H

#include "profile/profile.h"

struct hotspot {
    string_id name, file; /* the file is 0 if unknown */
    uint32_t line;
    int64_t self, total;
};

/* Sorted by self, then total, then name. Rows that are all zero are left out. */
struct hotspots {
    ARRAY(struct hotspot) rows;
    int64_t total; /* of the column */
};

/* A row for each function, with the file and line that have most of its self, or else total. */
void hotspots_find(const struct profile *profile, size_t column, struct hotspots *hotspots);
/* A row for each line of each function. */
void hotspots_find_lines(const struct profile *profile, size_t column, struct hotspots *hotspots);
void hotspots_sort_by_total(const struct profile *profile, struct hotspots *hotspots);
void hotspots_free(struct hotspots *hotspots);

#endif
