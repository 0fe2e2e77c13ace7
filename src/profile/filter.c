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

static bool is_busy(const struct profile *profile, const struct sample *sample, void *unused)
{
    (void)unused;
    return !sample_label(profile, sample, "idle");
}

struct profile *profile_without_idle(const struct profile *wall)
{
    size_t busy = 0;

    if (profile_find_column(wall, "wall") < 0)
        return NULL;
    ARRAY_EACH (sample, wall->samples)
        busy += is_busy(wall, sample, NULL);
    return busy && busy < wall->samples.count ? profile_filter(wall, is_busy, NULL) : NULL;
}
