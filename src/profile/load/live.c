#include "profile/load/live.h"

#include "profile/filter.h"
#include "profile/merge.h"
#include "runtime/runtime.h"

#include <pthread.h>

/* Scrapers subtract one cumulative profile from the next, matching samples by stack and labels. */
static struct profile *with_steady_labels(const struct profile *heap)
{
    const char *unsteady[6 + RUNTIME_LIMIT] = {"thread", "tid", "bytes", "pid", "command", "title"};
    size_t count = COUNT(unsteady) - RUNTIME_LIMIT;

    for (size_t i = 0; i < RUNTIME_LIMIT && runtimes[i]; i++)
        if (runtimes[i]->task)
            unsteady[count++] = runtimes[i]->task;

    struct merge merge = {unsteady, count};

    merge_add(&merge, heap, NULL);
    return merge.sum;
}

struct profile *live_profile(struct live_reader *live_reader, enum run_profile kind,
                             struct range range, int64_t patience, struct error *error)
{
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    struct profile *profile = NULL;

    range.skipped_profiles = ~profile_kinds[kind].bit;

    struct reader *reader = live_reader_read(live_reader, &range, patience, error);

    if (!reader)
        return NULL;
    pthread_mutex_lock(&turn);

    struct run *run = run_read(reader, NULL);

    if (!run || !run->profiles[kind]) {
        error_set(error, "that kind of profile is not being recorded");
    } else if (kind == RUN_LOST && !run->lost.scanned && run->lost.unscanned.count) {
        error_set(error, "%s was not scanned, because %s", run->lost.unscanned.items->process,
                  run->lost.unscanned.items->reason);
    } else if (kind == RUN_HEAP) {
        profile = with_steady_labels(run->profiles[kind]);
    } else {
        profile = run->profiles[kind];
        run->profiles[kind] = NULL;
    }
    run_free(run);
    pthread_mutex_unlock(&turn);
    return profile;
}

static bool has_value(const struct profile *profile, const struct sample *sample, void *unused)
{
    (void)unused;
    for (size_t column = 0; column < profile->type_count; column++)
        if (sample->values[column])
            return true;
    return false;
}

struct profile *live_without_zeros(struct profile *profile)
{
    struct profile *rest = profile_filter(profile, has_value, NULL);

    profile_free(profile);
    return rest;
}

struct profile *live_difference(struct profile *later, struct profile *earlier)
{
    struct merge merge = {.sum = later};
    const int64_t end = later->time + later->duration;

    ARRAY_EACH (sample, earlier->samples)
        for (size_t column = 0; column < earlier->type_count; column++)
            sample->values[column] = -sample->values[column];
    merge_add(&merge, earlier, NULL);

    struct profile *difference = live_without_zeros(later);

    difference->time = earlier->time + earlier->duration;
    difference->duration = end - difference->time;
    profile_free(earlier);
    return difference;
}
