#include "profile/selection.h"

#include "base/text/escape.h"
#include "profile/filter.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <regex.h>
#include <stdio.h>

#define ELIDED "<…>"
#define MARK_OPENING " ‹"

struct chooser {
    const struct selection *selection;
    ARRAY(bool *) matches; /* for each focus pattern, then each ignore pattern */
    frame_list frames;
};

/* Without its template arguments, unless the pattern has some. Otherwise "alloc" would match most
 * of a C++ program, through std::allocator. */
static const char *as_spelled(const char *name, const char *pattern, struct buffer *scratch)
{
    if (!strchr(name, '<') || strchr(pattern, '<') || strstr(pattern, "__cxx11") ||
        strstr(pattern, "anonymous"))
        return name;
    scratch->size = 0;
    text_add_bare_name(scratch, name);

    char *bare = buffer_text(scratch);

    for (char *at = bare; (at = strstr(at, ELIDED));)
        memmove(at, at + strlen(ELIDED), strlen(at + strlen(ELIDED)) + 1);
    return bare;
}

/* Whether the pattern is the name as a table shows it. */
static bool is_shortened(const char *name, const char *pattern, struct buffer *scratch)
{
    if (!strstr(pattern, "…") && !strstr(pattern, "::") && !strstr(pattern, MARK_OPENING))
        return false;

    const char *mark = strstr(pattern, MARK_OPENING);
    char *shown =
        xasprintf("%.*s", (int)(mark ? (size_t)(mark - pattern) : strlen(pattern)), pattern);

    scratch->size = 0;
    text_add_short_name(scratch, name, text_width(shown));

    bool is_same = strcmp(buffer_text(scratch), shown) == 0;

    for (const char *word = mark ? mark + strlen(MARK_OPENING) : "";
         is_same && (int8_t)*word > 0;) {
        size_t length = 0;

        while ((int8_t)word[length] > 0 && word[length] != ',')
            length++;
        is_same = memmem(name, strlen(name), word, length);
        word += length + (word[length] == ',');
    }
    free(shown);
    return is_same;
}

/* As an expression, operator() would match every operator, and [kernel] nearly every name. */
static bool is_expression(const char *pattern)
{
    const char *keyword = strstr(pattern, "operator");

    if (keyword && strspn(keyword + strlen("operator"), "([+*|^"))
        return false;
    if (*pattern == '[' && !strchr(pattern, '-') && strcspn(pattern, "]") + 1 == strlen(pattern))
        return false;
    return strpbrk(pattern, "^$.*+?|()[]{}\\");
}

bool *names_matching(const struct profile *profile, const char *pattern)
{
    bool *matches = xcalloc(profile_string_count(profile), sizeof *matches);
    struct buffer scratch = {0};
    regex_t expression;
    const bool compiled =
        is_expression(pattern) && regcomp(&expression, pattern, REG_EXTENDED | REG_NOSUB) == 0;

    ARRAY_EACH (function, profile->functions) {
        const char *whole = profile_text(profile, function->name);
        const char *name = as_spelled(whole, pattern, &scratch);

        matches[function->name] = strstr(name, pattern) ||
                                  (compiled && regexec(&expression, name, 0, NULL, 0) == 0) ||
                                  is_shortened(whole, pattern, &scratch);
    }
    if (compiled)
        regfree(&expression);
    buffer_free(&scratch);
    return matches;
}

bool *names_meant(const struct profile *profile, const char *pattern)
{
    bool *matches = xcalloc(profile_string_count(profile), sizeof *matches), any = false;
    const size_t length = strlen(pattern);
    struct buffer scratch = {0};

    ARRAY_EACH (function, profile->functions) {
        const char *name = as_spelled(profile_text(profile, function->name), pattern, &scratch);

        if (text_starts_with(name, pattern) &&
            (!name[length] || name[length] == '(' || text_starts_with(name + length, " (")))
            any = matches[function->name] = true;
    }
    buffer_free(&scratch);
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
                      const struct label_test *test)
{
    const struct label *label = key ? sample_label(profile, sample, key) : NULL;
    struct amount scratch;

    if (!label)
        return key && !*test->value;

    const char *value = label_value(profile, label, &scratch);

    return strcmp(value, test->value) == 0 ||
           (test->is_pattern && key == test->key && fnmatch(test->value, value, FNM_NOESCAPE) == 0);
}

static bool passes(const struct profile *profile, const struct sample *sample,
                   const struct label_test *test)
{
    return has_label(profile, sample, test->key, test) ||
           has_label(profile, sample, test->other_key, test);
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
