/* Parts of profiles. */
#ifndef VIGIL_PROFILE_FILTER_H
#define VIGIL_PROFILE_FILTER_H

#include "profile/profile.h"

typedef bool sample_predicate(const struct profile *profile, const struct sample *sample,
                              void *context);

/* A new profile of the samples that `keep` accepts, with only the locations, functions and strings
 * that they use. The caller frees it. */
struct profile *profile_filter(const struct profile *profile, sample_predicate *keep,
                               void *context);
/* Likewise, without the threads that idled. NULL if there are none, or no others. */
struct profile *profile_without_idle(const struct profile *wall);
#define WITHOUT_IDLE ", without idle threads (--idle draws them)" /* for a picture's title */

#endif
