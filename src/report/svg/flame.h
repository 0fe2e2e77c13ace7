/* Flame graphs: one SVG file that reads as a picture, and in a browser also zooms and searches. */
#ifndef VIGIL_REPORT_SVG_FLAME_H
#define VIGIL_REPORT_SVG_FLAME_H

#include "analysis/compare/diff.h"
#include "base/buffer.h"

struct flame_options {
    const char *title;
    size_t column;
    bool by_state;            /* colour by the `state` label, for wall profiles */
    bool inverted;            /* leaves at the root */
    bool folded;              /* recursion shows once */
    bool own_code;            /* of system code, only what the user's own calls directly */
    const char *empty_reason; /* shown if there is nothing to draw; may be NULL */
    /* If set, the profile is its `after`, and the colours show the change. */
    const struct diff *diff;
    /* A label whose values make the first row. NULL means `process` if several programs ran. */
    const char *group;
};

/* Adds at most about 4 MB to `svg`: the narrowest frames of a large profile are left out. */
void flame_graph(const struct profile *profile, const struct flame_options *options,
                 struct buffer *svg);

#endif
