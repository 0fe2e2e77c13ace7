/* Picks the few functions that explain a change. Where time is spent is often not where the change
 * was made, so each comes with the caller that is most particular to the change: a helper grew,
 * under the function that now calls it twice. System code counts for the function that called it.
 */
#include "analysis/compare/comparison.h"

#include "profile/code_kind.h"

#include <math.h>

enum { MOST_OWN = 8, MOST_SPREAD = 3, MOST_UNSURE = 3 };
/* Of the total, below which a change explains nothing. */
#define SMALLEST_SHARE 0.005
/* Of a change, which a caller must carry to be named with it. */
#define CARRIED_SHARE 0.7
/* How much more particular to the change a further caller must be. */
#define CLEARLY_MORE 1.05
/* Among callers that are less particular than this, the nearest wins. */
#define SLIGHT 0.25

static double growth_of(const struct change *change)
{
    return (double)(change->after - change->before);
}

/* 1 for a function that is on one side only, and near 0 for one that hardly changed. */
static double particularity(const struct change *change)
{
    return fabs(growth_of(change)) /
           fmax((double)llabs(change->before) + (double)llabs(change->after), 1);
}

/* For each name in the new profile, what it carries of the change in a function's own amount. */
struct carrier {
    double carried, inside; /* as a caller, and as the system function that was called */
    size_t distance;
    const struct sample *last; /* Recursion counts once. */
};

static void add_carried(const struct diff *diff, enum side side, const char *function,
                        struct carrier *carriers)
{
    const struct profile *profile = side ? diff->after : diff->before;
    const size_t column = side ? diff->after_column : diff->before_column;
    const string_id wanted = profile_find_string(profile, function);
    bool *is_own = own_function_names(profile);
    frame_list frames = {0};

    ARRAY_EACH (sample, profile->samples) {
        const double value = (side ? 1 : -1) * (double)sample->values[column];

        sample_frames(profile, sample, &frames);

        const size_t owner = diff->has_system ? 0 : frames_owner(&frames, is_own);

        if (!frames.count || frames.items[owner].name != wanted)
            continue;
        for (size_t i = owner ? owner - 1 : 0; i < frames.count; i++) {
            const string_id name = frames.items[i].name;
            struct carrier *carrier =
                &carriers[profile_find_string(diff->after, profile_text(profile, name))];

            carrier->inside += i < owner ? value : 0;
            if (carrier->last == sample || name == wanted || !is_own[name])
                continue;
            carrier->carried += value;
            carrier->distance = carrier->last ? MIN(carrier->distance, i - owner) : i - owner;
            carrier->last = sample;
        }
    }
    ARRAY_FREE(frames);
    free(is_own);
}

static struct cause explain(const struct diff *diff, const struct diff_row *changed)
{
    struct carrier *carriers = xcalloc(profile_string_count(diff->after), sizeof *carriers);
    const double growth = growth_of(&changed->own);
    struct cause cause = {changed};
    double best_score = 0, most_inside = CARRIED_SHARE;

    add_carried(diff, OLD_SIDE, changed->name, carriers);
    add_carried(diff, NEW_SIDE, changed->name, carriers);
    ARRAY_EACH (row, diff->rows) {
        const struct carrier *carrier = &carriers[profile_find_string(diff->after, row->name)];
        const double score = (particularity(&row->total) + SLIGHT) /
                             pow(CLEARLY_MORE, sqrt((double)carrier->distance));

        if (carrier->carried / growth >= CARRIED_SHARE && score > best_score) {
            cause.under = row->name;
            best_score = score;
        }
        if (carrier->inside / growth >= most_inside) {
            cause.inside = row->name;
            most_inside = carrier->inside / growth;
        }
    }
    free(carriers);
    return cause;
}

static bool is_named(const struct breakdown *breakdown, const struct diff_row *row)
{
    ARRAY_EACH (cause, breakdown->causes)
        if (cause->row == row || cause->under == row->name ||
            (cause->is_total && cause->row->total.before == row->total.before &&
             cause->row->total.after == row->total.after))
            return true;
    return false;
}

static bool matters(const struct diff *diff, const struct change *change)
{
    return fabs(growth_of(change)) >
           SMALLEST_SHARE * (double)MAX(llabs(diff->total.before), llabs(diff->total.after));
}

/* Callers such as main change with everything, and so explain nothing. */
static const struct diff_row *next_spread(const struct breakdown *breakdown)
{
    const struct diff *diff = &breakdown->diff;
    const struct diff_row *best = NULL;
    double best_score = 0;

    ARRAY_EACH (row, diff->rows) {
        const double score = fabs(growth_of(&row->total)) * particularity(&row->total);

        if (row->is_own && score > best_score && change_is_real(&row->total) &&
            matters(diff, &row->total) &&
            particularity(&row->total) >
                CLEARLY_MORE * CLEARLY_MORE * particularity(&diff->total) &&
            !is_named(breakdown, row)) {
            best = row;
            best_score = score;
        }
    }
    return best;
}

/* The largest change in a function's own amount that is no cause yet. */
static const struct diff_row *next_own(const struct breakdown *breakdown, bool must_be_real)
{
    const struct diff_row *best = NULL;

    ARRAY_EACH (row, breakdown->diff.rows) {
        bool is_new = matters(&breakdown->diff, &row->own) &&
                      (change_is_real(&row->own) || !must_be_real) &&
                      (!best || fabs(growth_of(&row->own)) > fabs(growth_of(&best->own)));

        ARRAY_EACH (cause, breakdown->causes)
            is_new &= cause->row != row;
        best = is_new ? row : best;
    }
    return best;
}

/* Returns their growth. */
static double add_own(struct breakdown *breakdown, bool must_be_real, size_t most)
{
    double growth = 0;

    for (const struct diff_row *row;
         breakdown->causes.count < most && (row = next_own(breakdown, must_be_real));) {
        ARRAY_PUSH(breakdown->causes, explain(&breakdown->diff, row));
        growth += growth_of(&row->own);
    }
    return growth;
}

void breakdown_explain(struct breakdown *breakdown, bool needs_cause)
{
    const struct change *total = &breakdown->diff.total;
    const double explained = add_own(breakdown, true, MOST_OWN);
    const size_t own = breakdown->causes.count;

    if (own && (!change_is_real(total) || explained / growth_of(total) >= CARRIED_SHARE))
        return;
    for (const struct diff_row *row;
         breakdown->causes.count < own + MOST_SPREAD && (row = next_spread(breakdown));)
        ARRAY_PUSH(breakdown->causes, (struct cause){row, true});
    if (!breakdown->causes.count && needs_cause)
        add_own(breakdown, false, MOST_UNSURE);
}
