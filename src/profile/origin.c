#include "profile/origin.h"

#include "base/buffer.h"
#include "base/text/escape.h"
#include "base/text/units.h"
#include "profile/code_kind.h"
#include "profile/regroup.h"

#include <math.h>

#define PREFIX "#vigil "
#define RUNS_PREFIX PREFIX "runs: "
#define PRECISION_WORDS "measured the total to "

enum { MOST_NOTES_OF_A_KIND = 4, MOST_RUNS = 1 << 30 };

static const char *const prefixes[] = {
    [ORIGIN_ENDING] = PREFIX "ending: ",      [ORIGIN_WINDOW] = PREFIX "window: ",
    [ORIGIN_FAULT] = PREFIX "fault: ",        [ORIGIN_UNMEASURED] = PREFIX "unmeasured: ",
    [ORIGIN_NO_SOURCE] = PREFIX "private: ",  [ORIGIN_COUNTED_ALLOCATED] = PREFIX "allocated: ",
    [ORIGIN_COUNTED_LIVE] = PREFIX "live: ",  [ORIGIN_PARTIAL] = PREFIX "partial: ",
    [ORIGIN_COLLECTED] = PREFIX "collected: "};

static string_id *find_comment(const struct profile *profile, const char *prefix, size_t skipped)
{
    ARRAY_EACH (comment, profile->comments)
        if (text_starts_with(profile_text(profile, *comment), prefix) && !skipped--)
            return comment;
    return NULL;
}

void origin_add_note(struct profile *profile, enum origin_note kind, const char *format, ...)
{
    struct buffer text = {0};
    va_list args;

    buffer_add_text(&text, prefixes[kind]);
    va_start(args, format);
    buffer_vprintf(&text, format, args);
    va_end(args);
    if (!find_comment(profile, buffer_text(&text), 0) &&
        !origin_note(profile, kind, MOST_NOTES_OF_A_KIND - 1))
        ARRAY_PUSH(profile->comments, profile_string(profile, buffer_text(&text)));
    buffer_free(&text);
}

const char *origin_note(const struct profile *profile, enum origin_note kind, size_t skipped)
{
    const string_id *comment = find_comment(profile, prefixes[kind], skipped);

    return comment ? profile_text(profile, *comment) + strlen(prefixes[kind]) : NULL;
}

const char *origin_gap(const struct profile *profile)
{
    return origin_note(profile, ORIGIN_UNMEASURED, 0) ?: origin_note(profile, ORIGIN_PARTIAL, 0);
}

bool origin_is_known(const struct profile *profile)
{
    return origin_note(profile, ORIGIN_ENDING, 0) || origin_note(profile, ORIGIN_WINDOW, 0) ||
           origin_note(profile, ORIGIN_FAULT, 0);
}

/* In whole percents, so that a merged profile has room for every note. */
void origin_set_precision(struct profile *profile, enum origin_note kind, double error)
{
    const double percent = fmax(ceil(100 * error), 1);

    if (percent <= MOST_NOTES_OF_A_KIND)
        origin_add_note(profile, kind, PRECISION_WORDS "%.0f%%", percent);
}

double origin_precision(const struct profile *profile, enum origin_note kind)
{
    double percent = 0;
    const char *note;

    for (size_t i = 0; i < MOST_NOTES_OF_A_KIND && (note = origin_note(profile, kind, i)); i++)
        if (text_starts_with(note, PRECISION_WORDS))
            percent = fmax(percent, strtod(note + strlen(PRECISION_WORDS), NULL));
    return fmin(percent, MOST_NOTES_OF_A_KIND) / 100;
}

void origin_copy_notes(struct profile *to, const struct profile *from)
{
    for (enum origin_note kind = 0; kind < ORIGIN_NOTE_LIMIT; kind++)
        for (size_t i = 0; i < MOST_NOTES_OF_A_KIND && origin_note(from, kind, i); i++)
            origin_add_note(to, kind, "%s", origin_note(from, kind, i));
}

int64_t origin_runs(const struct profile *profile)
{
    const string_id *comment = find_comment(profile, RUNS_PREFIX, 0);
    int64_t runs;

    return comment && parse_count(profile_text(profile, *comment) + strlen(RUNS_PREFIX), &runs)
               ? MAX(MIN(runs, MOST_RUNS), 1)
               : 1;
}

void origin_set_runs(struct profile *profile, int64_t runs)
{
    char *text = xasprintf(RUNS_PREFIX "%lld", (long long)runs);
    string_id *comment = find_comment(profile, RUNS_PREFIX, 0);

    if (comment)
        *comment = profile_string(profile, text);
    else
        ARRAY_PUSH(profile->comments, profile_string(profile, text));
    free(text);
}

bool is_origin_comment(const char *comment)
{
    return text_starts_with(comment, PREFIX);
}

uint32_t origin_program(const struct profile *profile, size_t column)
{
    const size_t count = profile->mappings.count;
    bool *is_program = xcalloc(count, sizeof *is_program);
    double *weights = xcalloc(count, sizeof *weights);
    uint32_t best = count ? 0 : PROFILE_NO_MAPPING;

    for (uint32_t i = 0; i < count; i++)
        is_program[i] = !i || could_be_the_executable(module_name(profile, i));
    ARRAY_EACH (sample, profile->samples)
        for (uint32_t depth = sample->depth; depth--;) {
            const uint32_t mapping = profile->locations.items[sample->stack[depth]].mapping;

            if (mapping != PROFILE_NO_MAPPING && is_program[mapping]) {
                weights[mapping] += fabs((double)sample->values[column]);
                break;
            }
        }
    for (uint32_t i = 1; i < count; i++)
        best = weights[i] > weights[best] ? i : best;
    free(is_program);
    free(weights);
    return best;
}
