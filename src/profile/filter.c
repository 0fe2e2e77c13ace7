#include "profile/filter.h"

#include "profile/copy.h"

struct profile *profile_filter(const struct profile *profile, sample_predicate *keep, void *context)
{
    struct profile_copier copier = {profile, profile_empty_like(profile)};

    ARRAY_EACH (sample, profile->samples)
        if (keep(profile, sample, context))
            copy_sample(&copier, sample);
    copier_free(&copier);
    return copier.to;
}
