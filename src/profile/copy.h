/* Moves samples from one profile to another, with only the locations, functions and strings that
 * they use. Filtering and merging are both built on it. */
#ifndef VIGIL_PROFILE_COPY_H
#define VIGIL_PROFILE_COPY_H

#include "profile/profile.h"

/* Set `from` and `to`, and zero the rest. */
struct profile_copier {
    const struct profile *from;
    struct profile *to;
    /* Private: for each index in `from`, the one in `to` plus 1. */
    ARRAY(uint32_t) strings, mappings, functions, locations;
    ARRAY(uint64_t) shifts; /* for each mapping in `from`, what its addresses move by */
    ARRAY(uint32_t) stack;
    ARRAY(struct label) labels;
};

/* A profile with the types, period, times, comments and executable of `from`, and no samples. */
struct profile *profile_empty_like(const struct profile *from);

string_id copy_string(struct profile_copier *copier, string_id id);
/* Makes later samples use location `to` where they had `from`. */
void copier_map_location(struct profile_copier *copier, uint32_t from, uint32_t to);
/* `sample` refers to the tables of `from`, but its values are those of the columns of `to`. */
void copy_sample(struct profile_copier *copier, const struct sample *sample);
void copier_free(struct profile_copier *copier);

#endif
