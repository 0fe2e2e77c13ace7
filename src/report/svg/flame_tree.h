/* The tree behind a flame graph: stacks merged by function name, pruned to a budget. */
#ifndef VIGIL_REPORT_SVG_FLAME_TREE_H
#define VIGIL_REPORT_SVG_FLAME_TREE_H

#include "base/intern.h"
#include "report/svg/flame.h"

enum { STATE_COUNT = 10, FLAME_NAME_COLUMNS = 400 };

/* The values of the `state` label. Any other counts as the last. */
extern const char *const state_names[STATE_COUNT];

struct flame_node {
    uint32_t parent, name, depth;
    bool in_runtime, is_group;
    int64_t total, self;
    int64_t before, self_before;
    /* The total; in a comparison, the sum of each stack's larger value, so that what has gone
     * still takes room. */
    int64_t width;
};

struct state_times {
    int64_t of[STATE_COUNT];
};

struct flame_tree {
    struct intern_table names;
    ARRAY(struct flame_node) nodes;   /* the root first */
    ARRAY(struct state_times) states; /* for each node, if coloured by state */
    ARRAY(uint32_t) shown;            /* depth first, the widest child first */
    bool too_deep;                    /* Some stacks were drawn only in part. */
    bool has_negatives;               /* which cannot be drawn, and were left out */
};

void flame_tree_build(const struct profile *profile, const struct flame_options *options,
                      struct flame_tree *tree);
void flame_tree_free(struct flame_tree *tree);

bool has_several_programs(const struct profile *profile);

#endif
