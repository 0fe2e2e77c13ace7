/* Where the values of one column lie. Functions are told apart by name, and an inlined function is
 * a function like any other. A stack adds to a total once, however deep the recursion. */
#ifndef VIGIL_PROFILE_HOTSPOTS_H
#define VIGIL_PROFILE_HOTSPOTS_H

#include "profile/profile.h"

struct hotspot {
    string_id name, file; /* the file is 0 if unknown */
    uint32_t line;
    int64_t self, total;
    /* From hotspots_find_own() only. */
    int64_t own;            /* its self, and that of the system code that it calls */
    string_id inside;       /* the system function under which most of that lies, or 0 */
    string_id named_caller; /* if it has no name itself: most often the nearest that has one */
    string_id host;         /* with HOTSPOT_COPIES, the function that it was inlined in, or 0 */
    bool is_own;
};

/* Sorted by self, then total, then name. Rows that are all zero are left out. */
struct hotspots {
    ARRAY(struct hotspot) rows;
    int64_t total; /* of the column */
};

enum hotspot_rows {
    HOTSPOT_FUNCTIONS,
    HOTSPOT_LINES,
    HOTSPOT_COPIES, /* An inlined function has a row for each function that it was compiled into. */
};

/* Sorted by `own`, so the user's code leads. A stack that has none of it counts for its leaf. */
void hotspots_find_own(const struct profile *profile, size_t column, enum hotspot_rows rows,
                       struct hotspots *hotspots);
/* A row for each function, with the file and line that have most of its self, or else total. */
void hotspots_find(const struct profile *profile, size_t column, struct hotspots *hotspots);
/* A row for each line of each function. */
void hotspots_find_lines(const struct profile *profile, size_t column, struct hotspots *hotspots);
void hotspots_sort_by_self(const struct profile *profile, struct hotspots *hotspots);
void hotspots_sort_by_total(const struct profile *profile, struct hotspots *hotspots);
void hotspots_free(struct hotspots *hotspots);

#endif
