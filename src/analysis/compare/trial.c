#include "analysis/compare/trial.h"

#include "analysis/compare/wait_profile.h"
#include "profile/merge.h"
#include "profile/origin.h"

/* Of the elapsed time: a program that only waits need not have its CPU time pinned down. */
#define NEGLIGIBLE_CPU 0.01

static const struct {
    const char *key, *name, *unit, *part_key, *part_name;
    enum run_profile profile;
    size_t column;
} kinds[TRIAL_MEASURES] = {
    {"elapsed", "elapsed time", "nanoseconds", "waits", "waits", RUN_WALL, TIME_COLUMN},
    {"cpu", "CPU time", "nanoseconds", "cpu", "CPU time", RUN_CPU, TIME_COLUMN},
    {"peak", "peak heap", "bytes", "peak", "peak heap", RUN_PEAK, INUSE_SPACE},
    {"allocations", "allocations", "count", "allocations", "allocations", RUN_HEAP, ALLOC_OBJECTS},
};

enum trial_measure trial_measure_named(const char *key)
{
    enum trial_measure found = 0;

    while (found < TRIAL_MEASURES && strcmp(key, kinds[found].key) != 0)
        found++;
    return found;
}

void trial_begin(struct trial *trial)
{
    trial->comparison.ran_commands = true;
    for (size_t i = 0; i < TRIAL_MEASURES; i++)
        ARRAY_PUSH(trial->comparison.measures,
                   (struct measure){kinds[i].key, kinds[i].name, kinds[i].unit});
}

static double total_of(const struct run *run, enum trial_measure measure)
{
    const int64_t totals[TRIAL_MEASURES] = {run->duration, run->end.user + run->end.system,
                                            run->heap.peak.bytes, run->heap.objects};

    return (double)totals[measure];
}

static struct diff_side profile_of(const struct run *run, enum trial_measure measure)
{
    static const char *const dropped[] = {"pid", "tid", "bytes"};
    struct profile *waits = measure == TRIAL_ELAPSED ? wait_profile(run) : NULL;
    struct merge copy = {dropped, COUNT(dropped)};

    merge_add(&copy, waits ? waits : run->profiles[kinds[measure].profile], NULL);
    profile_free(waits);
    return (struct diff_side){copy.sum, kinds[measure].column,
                              profile_total(copy.sum, kinds[measure].column)};
}

void trial_add_pair(struct trial *trial, struct run *const runs[SIDES])
{
    struct comparison *comparison = &trial->comparison;

    for (enum trial_measure i = 0; i < TRIAL_MEASURES; i++) {
        struct measure *measure = &comparison->measures.items[i];

        tally_add_pair(&measure->tally, total_of(runs[OLD_SIDE], i), total_of(runs[NEW_SIDE], i));
        for (enum side side = 0; side < SIDES; side++) {
            const struct diff_side kept = profile_of(runs[side], i);
            const char *missing = origin_gap(kept.profile);

            ARRAY_PUSH(trial->profiles[i][side], kept);
            comparison->runs[side] = measure->tally.count[side];
            measure->missing = measure->missing ? measure->missing : missing;
        }
    }
}

bool trial_is_clear(struct trial *trial)
{
    struct comparison *comparison = &trial->comparison;
    const struct measure *measures = comparison->measures.items;
    const struct tally *elapsed = &measures[TRIAL_ELAPSED].tally;
    const double error = early_error(comparison->runs[OLD_SIDE]);
    const bool is_clear =
        error > 0 &&
        (comparison->has_limit
             ? is_decided(&measures[comparison->judged].tally, error, comparison->limit)
             : is_settled(elapsed, error, 0) &&
                   is_settled(&measures[TRIAL_CPU].tally, error,
                              NEGLIGIBLE_CPU * elapsed->mean[OLD_SIDE]));

    if (is_clear)
        comparison->error = error;
    return is_clear;
}

bool trial_conclude(struct trial *trial, struct error *error)
{
    static const enum trial_measure order[] = {TRIAL_CPU, TRIAL_ELAPSED, TRIAL_PEAK,
                                               TRIAL_ALLOCATIONS};
    struct comparison *comparison = &trial->comparison;
    const struct measure *measures = comparison->measures.items;

    comparison_judge(comparison);
    for (const enum trial_measure *i = order; i < order + COUNT(order); i++) {
        struct breakdown breakdown = {kinds[*i].part_key, kinds[*i].part_name};

        if (measures[*i].missing)
            continue;
        if (!breakdown_make(comparison, trial->profiles[*i], &breakdown, NULL, error))
            return false;
        diff_sort(&breakdown.diff, false);
        breakdown_explain(&breakdown, measures[*i].is_real &&
                                          (*i != TRIAL_ELAPSED || !measures[TRIAL_CPU].is_real));
        ARRAY_PUSH(comparison->breakdowns, breakdown);
    }
    comparison->program = comparison->breakdowns.items[0].diff.program;
    return true;
}

void trial_free(struct trial *trial)
{
    for (size_t i = 0; i < TRIAL_MEASURES; i++)
        for (enum side side = 0; side < SIDES; side++) {
            ARRAY_EACH (run, trial->profiles[i][side])
                profile_free((struct profile *)run->profile);
            ARRAY_FREE(trial->profiles[i][side]);
        }
    comparison_free(&trial->comparison);
}
