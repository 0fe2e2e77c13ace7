/* Picks the few functions that explain a change. Where time is spent is often not where the change
 * was made, so each comes with the caller that is most particular to the change: memcpy grew, under
 * the function that now copies twice. */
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

/* For each name in the new profile, what it carries of the change in `leaf`'s own amount. */
struct carrier {
    double carried;
    size_t distance;
    const struct sample *last; /* Recursion counts once. */
};

static void add_carried(const struct diff *diff, enum side side, const char *leaf,
                        struct carrier *carriers)
{
    const struct profile *profile = side ? diff->after : diff->before;
    const size_t column = side ? diff->after_column : diff->before_column;
    const string_id wanted = profile_find_string(profile, leaf);
    frame_list frames = {0};

    ARRAY_EACH (sample, profile->samples) {
        const struct location *first =
            sample->depth ? &profile->locations.items[sample->stack[0]] : NULL;

        if (!first || !first->line_count ||
            profile->functions.items[first->lines[0].function].name != wanted)
            continue;
        sample_frames(profile, sample, &frames);
        for (size_t i = 1; i < frames.count; i++) {
            const char *name = profile_text(profile, frames.items[i].name);
            struct carrier *carrier = &carriers[profile_find_string(diff->after, name)];

            if (carrier->last == sample || frames.items[i].name == wanted ||
                frame_code_kind(profile, &frames.items[i]) != CODE_OWN)
                continue;
            carrier->carried += (side ? 1 : -1) * (double)sample->values[column];
            carrier->distance = carrier->last ? MIN(carrier->distance, i) : i;
            carrier->last = sample;
        }
    }
    ARRAY_FREE(frames);
}

static const char *find_caller(const struct diff *diff, const struct diff_row *leaf)
{
    struct carrier *carriers = xcalloc(profile_string_count(diff->after), sizeof *carriers);
    const struct diff_row *best = NULL;
    double best_score = 0;

    add_carried(diff, OLD_SIDE, leaf->name, carriers);
    add_carried(diff, NEW_SIDE, leaf->name, carriers);
    ARRAY_EACH (row, diff->rows) {
        const struct carrier *carrier = &carriers[profile_find_string(diff->after, row->name)];
        const double score = (particularity(&row->total) + SLIGHT) /
                             pow(CLEARLY_MORE, sqrt((double)carrier->distance));

        if (carrier->carried / growth_of(&leaf->self) >= CARRIED_SHARE && score > best_score) {
            best = row;
            best_score = score;
        }
    }
    free(carriers);
    return best ? best->name : NULL;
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

        if (score > best_score && change_is_real(&row->total) && matters(diff, &row->total) &&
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
        bool is_new = matters(&breakdown->diff, &row->self) &&
                      (change_is_real(&row->self) || !must_be_real) &&
                      (!best || fabs(growth_of(&row->self)) > fabs(growth_of(&best->self)));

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
        const struct cause cause = {row, false, find_caller(&breakdown->diff, row)};

        ARRAY_PUSH(breakdown->causes, cause);
        growth += growth_of(&row->self);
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
