#include "profile/selection.h"

#include "base/text.h"
#include "profile/filter.h"

#include <inttypes.h>
#include <regex.h>
#include <stdio.h>

struct chooser {
    const struct selection *selection;
    ARRAY(bool *) matches; /* for each focus pattern, then each ignore pattern */
    frame_list frames;
};

bool *names_matching(const struct profile *profile, const char *pattern)
{
    bool *matches = xcalloc(profile_string_count(profile), sizeof *matches);
    regex_t expression;
    const bool compiled = strpbrk(pattern, "^$.*+?|()[]{}\\") && !is_admission(pattern) &&
                          regcomp(&expression, pattern, REG_EXTENDED | REG_NOSUB) == 0;

    ARRAY_EACH (function, profile->functions) {
        const char *name = profile_text(profile, function->name);

        matches[function->name] =
            strstr(name, pattern) || (compiled && regexec(&expression, name, 0, NULL, 0) == 0);
    }
    if (compiled)
        regfree(&expression);
    return matches;
}

bool *names_meant(const struct profile *profile, const char *pattern)
{
    bool *matches = xcalloc(profile_string_count(profile), sizeof *matches), any = false;
    const size_t length = strlen(pattern);

    ARRAY_EACH (function, profile->functions) {
        const char *name = profile_text(profile, function->name);

        if (text_starts_with(name, pattern) && (!name[length] || name[length] == '('))
            any = matches[function->name] = true;
    }
    if (any)
        return matches;
    free(matches);
    return names_matching(profile, pattern);
}

const char *label_value(const struct profile *profile, const struct label *label,
                        struct amount *scratch)
{
    if (label->text)
        return profile_text(profile, label->text);
    snprintf(scratch->text, sizeof scratch->text, "%" PRId64, label->number);
    return scratch->text;
}

static bool has_label(const struct profile *profile, const struct sample *sample, const char *key,
                      const char *value)
{
    const struct label *label = key ? sample_label(profile, sample, key) : NULL;
    struct amount scratch;

    return label ? strcmp(label_value(profile, label, &scratch), value) == 0 : key && !*value;
}

static bool passes(const struct profile *profile, const struct sample *sample,
                   const struct label_test *test)
{
    return has_label(profile, sample, test->key, test->value) ||
           has_label(profile, sample, test->other_key, test->value);
}

static bool labels_pass(const struct selection *selection, const struct profile *profile,
                        const struct sample *sample)
{
    ARRAY_EACH (test, selection->labels) {
        bool passed = test->excludes && !passes(profile, sample, test);

        ARRAY_EACH (other, selection->labels)
            if (!test->excludes && !other->excludes && strcmp(other->key, test->key) == 0)
                passed |= passes(profile, sample, other);
        if (!passed)
            return false;
    }
    return true;
}

static bool is_chosen(const struct profile *profile, const struct sample *sample, void *context)
{
    struct chooser *chooser = context;

    if (!labels_pass(chooser->selection, profile, sample))
        return false;
    if (chooser->matches.count)
        sample_frames(profile, sample, &chooser->frames);
    for (size_t i = 0; i < chooser->matches.count; i++) {
        bool found = false;

        ARRAY_EACH (frame, chooser->frames)
            found |= chooser->matches.items[i][frame->name];
        if (found != (i < chooser->selection->focus.count))
            return false;
    }
    return true;
}

bool selection_is_everything(const struct selection *selection)
{
    return !selection->focus.count && !selection->ignore.count && !selection->labels.count;
}

struct profile *selection_apply(const struct selection *selection, const struct profile *profile)
{
    struct chooser chooser = {selection};

    ARRAY_EACH (pattern, selection->focus)
        ARRAY_PUSH(chooser.matches, names_matching(profile, *pattern));
    ARRAY_EACH (pattern, selection->ignore)
        ARRAY_PUSH(chooser.matches, names_matching(profile, *pattern));

    struct profile *chosen = profile_filter(profile, is_chosen, &chooser);

    ARRAY_EACH (matches, chooser.matches)
        free(*matches);
    ARRAY_FREE(chooser.matches);
    ARRAY_FREE(chooser.frames);
    return chosen;
}
