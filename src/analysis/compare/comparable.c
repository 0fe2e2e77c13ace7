#include "analysis/compare/comparable.h"

#include "base/text/escape.h"
#include "profile/origin.h"

#include <math.h>

#define WINDOW_TOLERANCE 0.02
/* A filter may lose this much of what it is about to a change of names. */
#define RENAMED_TOLERANCE 0.05
#define BOTH_NAMES "if the function was renamed, give both names, as in --focus 'OLD|NEW'"

static const char *const side_words[] = {"old", "new"};

static bool is_whole(const struct diff_side *side, const char *name, struct error *error)
{
    const struct profile *profile = side->profile;
    const char *fault = origin_note(profile, ORIGIN_FAULT, 0);
    const char *unmeasured = origin_gap(profile);
    const char *type = profile_text(profile, profile->types[side->column].type);
    const bool is_heap = text_starts_with(type, "inuse_") || text_starts_with(type, "alloc_");

    if (fault || unmeasured)
        return FAIL(error, "%s run in %s %s", origin_runs(profile) > 1 ? "a" : "the", name,
                    fault ? fault : unmeasured);
    if (origin_note(profile, ORIGIN_ENDING, 1))
        return FAIL(error, "in %s one run %s and another %s", name,
                    origin_note(profile, ORIGIN_ENDING, 0), origin_note(profile, ORIGIN_ENDING, 1));
    /* Only a heap can be measured and come to nothing. */
    if (!side->whole && !(is_heap && (side->had_samples || origin_is_known(profile))))
        return FAIL(error, "%s has no samples to judge by; did its program run?", name);
    return true;
}

static const char *course_of(const struct profile *profile)
{
    const char *window = origin_note(profile, ORIGIN_WINDOW, 0);

    return window ? window : origin_note(profile, ORIGIN_ENDING, 0);
}

bool runs_are_comparable(const struct diff_side sides[2], const char *const names[2],
                         struct error *error)
{
    const struct profile *old = sides[0].profile, *new = sides[1].profile;

    if (!is_whole(&sides[0], names[0], error) || !is_whole(&sides[1], names[1], error))
        return false;
    if (origin_runs(old) != origin_runs(new))
        return FAIL(error,
                    "%s adds up %lld runs or ranks and %s adds up %lld; merge as many on each "
                    "side, or give the runs themselves, as in `vigil diff OLD... --vs NEW...`",
                    names[0], (long long)origin_runs(old), names[1], (long long)origin_runs(new));
    if (course_of(old) && course_of(new) && strcmp(course_of(old), course_of(new)) != 0)
        return FAIL(error, "the run in %s %s, but that in %s %s", names[0], course_of(old),
                    names[1], course_of(new));
    if ((origin_note(old, ORIGIN_WINDOW, 0) || origin_note(new, ORIGIN_WINDOW, 0)) &&
        fabs((double)new->duration - (double)old->duration) >
            WINDOW_TOLERANCE * (double)MAX(old->duration, new->duration))
        return FAIL(error, "%s covers %s of a run and %s covers %s; record as long on each side",
                    names[0], format_duration(old->duration).text, names[1],
                    format_duration(new->duration).text);
    return true;
}

/* The heaviest function through which one side's stacks enter the focus, and which the other side
 * lacks. NULL if all such functions together are too light to matter. */
static const char *lone_entry(const struct diff *diff, int side, const char *pattern)
{
    const struct profile *profile = side ? diff->after : diff->before;
    const size_t column = side ? diff->after_column : diff->before_column;
    bool *matches = names_matching(profile, pattern);
    bool *is_lone = xcalloc(profile_string_count(profile), sizeof *is_lone);
    int64_t *entered = xcalloc(profile_string_count(profile), sizeof *entered), amount = 0;
    frame_list frames = {0};
    string_id heaviest = 0;

    ARRAY_EACH (row, diff->rows)
        is_lone[profile_find_string(profile, row->name)] =
            !(side ? row->total.before : row->total.after);
    ARRAY_EACH (sample, profile->samples) {
        sample_frames(profile, sample, &frames);
        while (frames.count && !matches[frames.items[frames.count - 1].name])
            frames.count--;

        const string_id name = frames.count ? frames.items[frames.count - 1].name : 0;

        if (!name || !is_lone[name])
            continue;
        amount += sample->values[column];
        entered[name] += sample->values[column];
        heaviest = entered[name] > entered[heaviest] ? name : heaviest;
    }
    ARRAY_FREE(frames);
    free(entered);
    free(is_lone);
    free(matches);
    return (double)amount > RENAMED_TOLERANCE * (double)profile_total(profile, column) &&
                   diff_is_real(diff, side ? 0 : amount, side ? amount : 0)
               ? profile_text(profile, heaviest)
               : NULL;
}

bool selections_are_comparable(const run_profiles runs[SIDES], const struct diff *diff,
                               const struct selection *selection, struct error *error)
{
    const bool passes[SIDES] = {diff->before->samples.count, diff->after->samples.count};
    int64_t whole[SIDES] = {0}, dropped[SIDES] = {0};

    for (enum side side = 0; side < SIDES; side++)
        ARRAY_EACH (run, runs[side]) {
            const int64_t count = (int64_t)runs[side].count;

            whole[side] += run->whole / count;
            dropped[side] += (run->whole - profile_total(run->profile, run->column)) / count;
        }
    if (selection_is_everything(selection))
        return true;
    if (!passes[0] && !passes[1])
        return FAIL(error, "the filters match nothing in either profile");
    if (passes[0] != passes[1] && selection->focus.count == 1 && !selection->labels.count)
        return FAIL(error, "--focus '%s' matches only in the %s profile; " BOTH_NAMES,
                    selection->focus.items[0], side_words[passes[1]]);
    if (passes[0] != passes[1])
        return FAIL(error, "the filters match only in the %s profile; was something renamed?",
                    side_words[passes[1]]);
    for (int side = 0; side < 2 && !selection->focus.count && !selection->labels.count; side++)
        if (!dropped[!side] && (double)dropped[side] > RENAMED_TOLERANCE * (double)whole[side] &&
            diff_is_real(diff, dropped[side], 0))
            return FAIL(error, "--ignore matches only in the %s profile; was a function renamed?",
                        side_words[side]);
    /* "parse" still matches parse_line after parse() was renamed. Where each side has a function
     * of its own, the new name matches too. */
    ARRAY_EACH (pattern, selection->focus) {
        const char *gone = lone_entry(diff, 0, *pattern);

        if (gone && !lone_entry(diff, 1, *pattern))
            return FAIL(error, "--focus '%s' matches %s only in the old profile; " BOTH_NAMES,
                        *pattern, gone);
    }
    return true;
}
