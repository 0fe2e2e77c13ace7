/* What a flame graph of two sides shows that one of a single run does not. */
#ifndef VIGIL_REPORT_SVG_FLAME_CHANGE_H
#define VIGIL_REPORT_SVG_FLAME_CHANGE_H

#include "base/text/units.h"
#include "report/svg/flame_tree.h"

/* A CSS class: same, added, removed, more1 to more3 or less1 to less3. */
const char *change_kind(const struct diff *diff, const struct flame_tree *tree,
                        const struct flame_node *node);
/* "+35.0 ms (+35.0%)", "new, 35.0 ms" or "removed, 35.0 ms"; web/shared/change.mjs has the same. */
struct amount change_figure(const struct flame_node *node, const char *unit);
/* The row at which to open, a little above the first change that is not merely passed up from
 * below. 1 if that is in sight anyway. */
uint32_t change_opening(const struct diff *diff, const struct flame_tree *tree);
void change_add_legend(const struct diff *diff, const struct flame_tree *tree, struct buffer *svg);

#endif
