/* Choosing samples as users do: by the functions in their stacks, and by their labels. */
#ifndef VIGIL_PROFILE_SELECTION_H
#define VIGIL_PROFILE_SELECTION_H

#include "base/text/units.h"
#include "profile/profile.h"

struct label_test {
    const char *key, *value;
    const char *other_key; /* may match in place of `key`, as pid for process; may be NULL */
    bool excludes;
    bool is_pattern; /* as the shell's */
};

/* A zeroed selection keeps everything. The strings are the caller's. */
struct selection {
    ARRAY(const char *) focus;       /* A stack must match each of these... */
    ARRAY(const char *) ignore;      /* ...and none of these. */
    ARRAY(struct label_test) labels; /* For each key, one value must match, and no excluded one. */
};

bool selection_is_everything(const struct selection *selection);
/* The caller frees the result. */
struct profile *selection_apply(const struct selection *selection, const struct profile *profile);

/* Which function names match, indexed by string; the caller frees it. A name matches if it holds
 * the pattern as text, or else as an extended regular expression. So `operator()` needs no escapes,
 * and [kernel] is only ever a name. Template arguments count only if the pattern has a "<". A name
 * also matches as it is shortened for a table. */
bool *names_matching(const struct profile *profile, const char *pattern);
/* Likewise, but if some names are the pattern, with or without parameters, then only those. */
bool *names_meant(const struct profile *profile, const char *pattern);

/* A label's text, or its number written into `scratch`. */
const char *label_value(const struct profile *profile, const struct label *label,
                        struct amount *scratch);

#endif
