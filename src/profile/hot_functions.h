/* The hottest functions of a profile as the linker sees them, which summary.json lists: inlined
 * code counts for the function that it was compiled into. */
#ifndef VIGIL_PROFILE_HOT_FUNCTIONS_H
#define VIGIL_PROFILE_HOT_FUNCTIONS_H

#include "profile/profile.h"

struct hot_function {
    string_id name, file;
    uint32_t line;     /* its own line that has the most self */
    string_id inlined; /* the inlined function that has most of its self, if one has; else 0 */
    int64_t self, total;
};

struct hot_functions {
    ARRAY(struct hot_function) rows; /* by self, the largest first; none has no self */
    int64_t total;
};

void hot_functions_find(const struct profile *profile, size_t column, struct hot_functions *found);

/* The function that was compiled at this location, which must have lines. */
string_id location_function(const struct profile *profile, uint32_t location);

#endif
