/* What flame graphs and call graphs share: the SVG frame, the heading and the legend. */
#ifndef VIGIL_REPORT_SVG_PICTURE_H
#define VIGIL_REPORT_SVG_PICTURE_H

#include "base/buffer.h"
#include "profile/profile.h"

enum { PICTURE_MARGIN = 16, PICTURE_TOP = 88 };

/* Names are set in a monospaced font, so their width is known without measuring. */
#define GLYPH_EMS 0.605

extern const char picture_style[], flame_style[], flame_script[], call_graph_style[],
    call_graph_script[];

struct picture {
    int width, height;
    const char *title, *subtitle;
    const char *style; /* added to picture_style */
};

/* The caller draws from PICTURE_TOP down, then adds "</svg>". */
void picture_open(struct buffer *svg, const struct picture *picture);
/* Adds a swatch of CSS class `kind` and its meaning to the legend at `*x`, and moves `*x` on. */
void picture_add_key(struct buffer *svg, int *x, const char *kind, const char *meaning);
/* A whole picture that says why there is nothing in it. `reason` may be NULL. */
void picture_empty(struct buffer *svg, const char *title, const char *reason);
/* A name in at most `columns` glyphs. Returns how many it took. */
size_t picture_add_name(struct buffer *svg, const char *name, size_t columns);

/* "1.20 s of CPU time" or "64.0 MiB in use", for `value` in a column. The caller frees it. */
char *describe_value(const struct profile *profile, size_t column, int64_t value);

#endif
