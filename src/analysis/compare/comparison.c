#include "analysis/compare/comparison.h"

#include "base/text/units.h"
#include "profile/hotspots.h"
#include "profile/merge.h"

#include <math.h>

/* How a function's three amounts share its error. */
#define OWN_PART 0.55
#define SELF_PART 0.2
#define TOTAL_PART 0.25

/* One side's runs as a single one. */
static bool add_up(const run_profiles *runs, struct diff_side *sum, struct profile **profile,
                   struct error *error)
{
    static const char *const dropped[] = {"pid", "tid"};
    const struct diff_side *first = &runs->items[0];
    const char *type = profile_text(first->profile, first->profile->types[first->column].type);
    const char *unit = profile_text(first->profile, first->profile->types[first->column].unit);
    struct merge merge = {dropped, COUNT(dropped)};

    *sum = (struct diff_side){.runs = runs->count};
    ARRAY_EACH (run, *runs) {
        const char *its_unit = profile_text(run->profile, run->profile->types[run->column].unit);
        const bool is_added =
            strcmp(unit, its_unit) == 0
                ? merge_add(&merge, run->profile, error)
                : FAIL(error, "one run is in %s and another in %s", unit, its_unit);

        *profile = merge.sum;
        if (!is_added)
            return false;
        if (!profile_sums_fit(merge.sum))
            return FAIL(error, "the values add up to over 2^62 %s", unit);
        sum->whole += run->whole / (int64_t)runs->count;
    }
    sum->profile = merge.sum;
    sum->column = (size_t)profile_find_column(merge.sum, type);
    return true;
}

/* A function's amounts, by the name's string in the diff's new profile. */
struct amounts {
    double own, self, total;
};

struct tallies {
    struct tally own, self, total;
};

/* Entry 0, which is no name's, has the run's total. The caller frees them. */
static struct amounts *amounts_of(const struct diff *diff, const struct diff_side sums[SIDES],
                                  enum side side, const struct diff_side *run)
{
    struct amounts *amounts = xcalloc(profile_string_count(diff->after), sizeof *amounts);
    struct profile *renamed = diff_rename(sums, side, run);
    struct hotspots hotspots;

    hotspots_find_own(renamed, run->column, HOTSPOT_FUNCTIONS, &hotspots);
    ARRAY_EACH (row, hotspots.rows)
        amounts[profile_find_string(diff->after, profile_text(renamed, row->name))] =
            (struct amounts){(double)row->own, (double)row->self, (double)row->total};
    amounts[0] = (struct amounts){.total = (double)hotspots.total};
    hotspots_free(&hotspots);
    profile_free(renamed);
    return amounts;
}

static struct tallies *tally_runs(const struct diff *diff, const struct diff_side sums[SIDES],
                                  const run_profiles runs[SIDES], bool are_pairs)
{
    const size_t names = profile_string_count(diff->after);
    struct tallies *tallies = xcalloc(names, sizeof *tallies);

    for (size_t i = 0; i < MAX(runs[OLD_SIDE].count, runs[NEW_SIDE].count); i++) {
        struct amounts *of[SIDES];

        for (enum side side = 0; side < SIDES; side++)
            of[side] =
                i < runs[side].count ? amounts_of(diff, sums, side, &runs[side].items[i]) : NULL;
        for (size_t n = 0; are_pairs && of[OLD_SIDE] && of[NEW_SIDE] && n < names; n++) {
            tally_add_pair(&tallies[n].own, of[OLD_SIDE][n].own, of[NEW_SIDE][n].own);
            tally_add_pair(&tallies[n].self, of[OLD_SIDE][n].self, of[NEW_SIDE][n].self);
            tally_add_pair(&tallies[n].total, of[OLD_SIDE][n].total, of[NEW_SIDE][n].total);
        }
        for (enum side side = 0; side < SIDES; side++) {
            for (size_t n = 0; !are_pairs && of[side] && n < names; n++) {
                tally_add(&tallies[n].own, side, of[side][n].own);
                tally_add(&tallies[n].self, side, of[side][n].self);
                tally_add(&tallies[n].total, side, of[side][n].total);
            }
            free(of[side]);
        }
    }
    return tallies;
}

static double size_of(const struct change *change)
{
    return fabs((double)change->before) + fabs((double)change->after);
}

static void take_noise(struct change *change, struct tally *tally, double resolution, double error)
{
    tally->resolution = resolution;
    change->before = llround(tally->mean[OLD_SIDE]);
    change->after = llround(tally->mean[NEW_SIDE]);
    /* Rounding alone can part the means by one. */
    change->noise = error > 0 ? tally_margin(tally, error) : 0;
    change->noise = fmax(change->noise + (change->noise > 0), change->least_noise);
}

static void measure_noise(const struct comparison *comparison, const struct diff_side sums[SIDES],
                          const run_profiles runs[SIDES], struct diff *diff, struct tally *totals)
{
    struct tallies *tallies = tally_runs(diff, sums, runs, comparison->ran_commands);
    const double resolution = diff_resolution(diff);
    double selves = 1, all = 1;
    bool is_filtered = false;

    ARRAY_EACH (row, diff->rows) {
        selves += size_of(&row->self);
        all += size_of(&row->total);
    }
    ARRAY_EACH (row, diff->rows) {
        struct tallies *its = &tallies[profile_find_string(diff->after, row->name)];
        const double own = OWN_PART * size_of(&row->own) / selves;
        const double self = SELF_PART * size_of(&row->self) / selves;
        /* For a function that calls no system code, the two are one test. */
        const bool are_same =
            row->own.before == row->self.before && row->own.after == row->self.after;

        take_noise(&row->own, &its->own, resolution,
                   function_error(comparison->error, are_same ? own + self : own));
        take_noise(&row->self, &its->self, resolution,
                   function_error(comparison->error, are_same ? own + self : self));
        take_noise(&row->total, &its->total, resolution,
                   function_error(comparison->error, TOTAL_PART * size_of(&row->total) / all));
    }
    for (enum side side = 0; side < SIDES; side++)
        ARRAY_EACH (run, runs[side])
            is_filtered |= run->whole != profile_total(run->profile, run->column);
    /* A whole total is measured, and only its parts are sampled. */
    take_noise(&diff->total, &tallies[0].total, is_filtered ? resolution : 0,
               change_error(comparison->error));
    diff_trust_rows(diff);
    if (totals)
        *totals = tallies[0].total;
    free(tallies);
}

bool breakdown_make(const struct comparison *comparison, const run_profiles runs[SIDES],
                    struct breakdown *breakdown, struct tally *totals, struct error *error)
{
    struct diff *diff = &breakdown->diff;
    struct profile *profiles[SIDES] = {0};
    struct diff_side sums[SIDES];

    if (!knows_variation(comparison))
        return diff_profiles(runs[OLD_SIDE].items, runs[NEW_SIDE].items, diff, error);

    const bool is_made = add_up(&runs[OLD_SIDE], &sums[OLD_SIDE], &profiles[OLD_SIDE], error) &&
                         add_up(&runs[NEW_SIDE], &sums[NEW_SIDE], &profiles[NEW_SIDE], error) &&
                         diff_profiles(&sums[OLD_SIDE], &sums[NEW_SIDE], diff, error);

    if (is_made)
        measure_noise(comparison, sums, runs, diff, totals);
    for (enum side side = 0; side < SIDES; side++)
        profile_free(profiles[side]);
    return is_made;
}

/* With one run a side there is only the sampling to go by. */
static void judge_by_sampling(struct comparison *comparison)
{
    const struct change *total = &comparison->breakdowns.items[0].diff.total;
    struct measure *measure = &comparison->measures.items[0];
    const double growth = (double)(total->after - total->before);
    const double base = fabs((double)total->before), unbounded = growth ? INFINITY : 0;

    tally_add(&measure->tally, OLD_SIDE, (double)total->before);
    tally_add(&measure->tally, NEW_SIDE, (double)total->after);
    measure->is_real = change_is_real(total);
    measure->interval =
        base ? (struct interval){growth / base, fmax((growth - total->noise) / base, -1),
                                 (growth + total->noise) / base}
             : (struct interval){unbounded, measure->is_real ? unbounded : 0, unbounded};
    comparison->verdict = change_exceeds(total, comparison->limit)           ? VERDICT_OVER
                          : growth + total->noise > comparison->limit * base ? VERDICT_CANNOT_TELL
                                                                             : VERDICT_WITHIN;
}

void comparison_judge(struct comparison *comparison)
{
    if (!knows_variation(comparison)) {
        judge_by_sampling(comparison);
        return;
    }
    ARRAY_EACH (measure, comparison->measures) {
        measure->interval = tally_interval(&measure->tally, comparison->error);
        measure->is_real = !measure->missing && has_changed(&measure->tally, comparison->error);
    }
    comparison->verdict = verdict_of(&comparison->measures.items[comparison->judged].tally,
                                     comparison->error, comparison->limit);
}

void comparison_free(struct comparison *comparison)
{
    ARRAY_EACH (breakdown, comparison->breakdowns) {
        ARRAY_FREE(breakdown->causes);
        diff_free(&breakdown->diff);
    }
    ARRAY_FREE(comparison->breakdowns);
    ARRAY_FREE(comparison->measures);
}
