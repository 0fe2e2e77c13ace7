#include "net/waiting.h"

#include "base/clock.h"
#include "profile/copy.h"
#include "profile/merge.h"

#include <math.h>

#define NAME_PATIENCE (500 * MILLISECOND)

static bool has_label(const struct profile *profile, const struct sample *sample, const char *key,
                      const char *text)
{
    const struct label *label = sample_label(profile, sample, key);

    return label && (!text || strcmp(profile_text(profile, label->text), text) == 0);
}

/* The time at each stack, in the last of `types`. Scrapers match samples by their labels, so there
 * are none. */
static struct profile *by_stack(const struct profile *wall, const char *const types[][2],
                                size_t count, bool is_block)
{
    struct profile *profile = profile_new();
    struct profile_copier copier = {wall, profile};

    for (size_t i = 0; i < count; i++)
        profile_add_type(profile, types[i][0], types[i][1]);
    profile->period_type = profile->types[0];
    profile->period = 1;
    profile->time = wall->time + wall->duration;
    ARRAY_EACH (sample, wall->samples) {
        const bool is_goroutine = has_label(wall, sample, "goroutine", NULL);
        int64_t values[2] = {0};

        values[count - 1] = sample->values[TIME_COLUMN];
        if (is_block ? has_label(wall, sample, "state", "lock") ||
                           (is_goroutine && has_label(wall, sample, "state", "poll"))
                     : is_goroutine)
            copy_sample(&copier, &(struct sample){sample->stack, NULL, values, sample->depth});
    }
    copier_free(&copier);
    return profile;
}

struct profile *waiting_goroutines(struct live_reader *live_reader, struct range range,
                                   struct error *error)
{
    struct profile *wall = live_profile(live_reader, RUN_WALL, range, NAME_PATIENCE, error);
    double left_over = 0;

    if (!wall)
        return NULL;

    struct profile *profile =
        by_stack(wall, (const char *const[][2]){{"goroutine", "count"}}, 1, false);

    /* What rounding takes from one stack goes to the next, so that the total holds. */
    ARRAY_EACH (sample, profile->samples) {
        left_over += (double)sample->values[0] / (double)MAX(range.to - range.from, 1);
        sample->values[0] = MAX(llround(left_over), 0);
        left_over -= (double)sample->values[0];
    }
    profile_free(wall);
    return live_without_zeros(profile);
}

static struct profile *read_blocks(struct live_reader *live_reader, struct range range,
                                   struct error *error)
{
    static const char *const types[][2] = {{"contentions", "count"}, {"delay", "nanoseconds"}};
    struct profile *wall = live_profile(live_reader, RUN_WALL, range, NAME_PATIENCE, error);
    struct profile *profile = wall ? by_stack(wall, types, COUNT(types), true) : NULL;

    profile_free(wall);
    return profile;
}

struct profile *waiting_blocks(struct live_reader *live_reader, struct range range,
                               struct block_total *total, struct error *error)
{
    struct merge copy = {0};

    if (!total) {
        if ((copy.sum = read_blocks(live_reader, range, error)))
            copy.sum->duration = range.to - range.from;
        return copy.sum;
    }
    pthread_mutex_lock(&total->lock);
    range.from = MAX(range.from, total->until);
    range.to = MAX(range.to, range.from);

    struct profile *added = read_blocks(live_reader, range, error);
    struct merge merge = {.sum = total->sum};

    if (added && merge_add(&merge, added, error) && merge_add(&copy, merge.sum, error)) {
        total->sum = merge.sum;
        total->until = range.to;
        copy.sum->time = added->time;
    }
    pthread_mutex_unlock(&total->lock);
    profile_free(added);
    return copy.sum;
}
