#include "profile/formats/drop_frames.h"

#include "base/text/escape.h"
#include "profile/copy.h"
#include "profile/formats/limits.h"

#include <ctype.h>
#include <regex.h>

enum { LONGEST_PATTERN = 4096, MOST_REPEATED_GROUPS = 4, LONGEST_NAME = 1024 };

/* The pattern is in RE2's syntax, which is nearly POSIX's. What could take glibc exponential time
 * or memory is refused: counts, back references, and many repetitions of repetitions. */
static bool compile(const char *pattern, regex_t *regex)
{
    struct buffer posix = {0};
    bool is_tame = strlen(pattern) <= LONGEST_PATTERN;
    int repeated = 0;

    buffer_add_text(&posix, "^(");
    for (const char *at = pattern; is_tame && *at; at++) {
        const bool is_escape = *at == '\\' && at[1];

        repeated += strchr(")+*?", *at) && at[1] && strchr("+*", at[1]);
        is_tame = *at != '{' && !(is_escape && isdigit((unsigned char)at[1])) &&
                  repeated <= MOST_REPEATED_GROUPS;
        if (is_escape && at[1] == 'd')
            buffer_add_text(&posix, "[0-9]");
        else
            buffer_add(&posix, at, 1 + is_escape);
        at += text_starts_with(at, "(?:") ? 2 : is_escape;
    }
    buffer_add_text(&posix, ")$");
    is_tame = is_tame && regcomp(regex, buffer_text(&posix), REG_EXTENDED | REG_NOSUB) == 0;
    buffer_free(&posix);
    return is_tame;
}

/* Parameters take no part. */
static bool matches(const regex_t *regex, const char *name)
{
    char bare[LONGEST_NAME] = "", *at = strncpy(bare, name, sizeof bare - 1);

    while ((at = strchr(at, '(')) && (text_starts_with(at, "(anonymous namespace)") ||
                                      (at - bare >= 8 && text_starts_with(at - 8, "operator()"))))
        at++;
    if (at)
        *at = '\0';
    return regexec(regex, bare, 0, NULL, 0) == 0;
}

/* By function; NULL if the patterns are of no use. */
static bool *find_dropped(const struct profile *profile, const struct file_notes *notes)
{
    regex_t drop, keep;
    bool *is_dropped = NULL;

    if (!compile(notes->drop_frames, &drop))
        return NULL;
    if (compile(notes->keep_frames ? notes->keep_frames : "", &keep)) {
        is_dropped = xcalloc(profile->functions.count, sizeof *is_dropped);
        for (size_t i = 0; i < profile->functions.count; i++) {
            const char *name = profile_text(profile, profile->functions.items[i].name);

            is_dropped[i] = matches(&drop, name) && !matches(&keep, name);
        }
        regfree(&keep);
    }
    regfree(&drop);
    return is_dropped;
}

/* How many of its lines, from the innermost, go. */
static uint32_t dropped_lines(const struct location *location, const bool *is_dropped)
{
    uint32_t count = location->line_count;

    while (count && !is_dropped[location->lines[count - 1].function])
        count--;
    return count;
}

/* Leaves the sample with a part of `stack`, which is a copy of its own. */
static void cut_stack(struct profile *profile, const bool *is_dropped, uint32_t *stack,
                      struct sample *sample)
{
    bool is_past_root = false;

    for (uint32_t i = sample->depth; i--;) {
        struct location rest = profile->locations.items[stack[i]];
        const uint32_t dropped = dropped_lines(&rest, is_dropped);

        is_past_root |= !dropped;
        if (!dropped || !is_past_root)
            continue;
        rest.lines += dropped;
        rest.line_count -= dropped;
        if (rest.line_count)
            stack[i] = profile_add_location(profile, &rest);
        else
            i++;
        sample->stack = stack + i;
        sample->depth -= i;
        return;
    }
}

void profile_drop_frames(struct profile **profile, struct file_notes *notes)
{
    if (!notes->drop_frames || !*notes->drop_frames)
        return;

    bool *is_dropped = find_dropped(*profile, notes);

    if (!is_dropped) {
        notes_warn(notes, "its drop_frames or keep_frames is too complex, so all frames are shown");
        return;
    }

    struct profile_copier copier = {*profile, profile_empty_like(*profile)};
    uint32_t *stack = xcalloc(LIMIT_DEPTH, sizeof *stack);

    ARRAY_EACH (sample, (*profile)->samples) {
        struct sample shorter = *sample;

        memcpy(stack, sample->stack, sample->depth * sizeof *stack);
        cut_stack(*profile, is_dropped, stack, &shorter);
        copy_sample(&copier, &shorter);
    }
    copier_free(&copier);
    profile_free(*profile);
    *profile = copier.to;
    free(stack);
    free(is_dropped);
}
