/* A pruned call graph on its way to being a picture. It owns its text, and outlives its profile. */
#ifndef VIGIL_REPORT_SVG_GRAPH_H
#define VIGIL_REPORT_SVG_GRAPH_H

#include "base/arena.h"
#include "report/svg/call_graph.h"

/* In pixels from the top left. */
struct point {
    double x, y;
};

struct graph_node {
    const char *name;
    const char *label;    /* the name, shortened */
    const char *costs[2]; /* the second may be NULL */
    int64_t self, total;
    double font_size, width, height;
    struct point centre;
};

struct graph_edge {
    uint32_t from, to;
    int64_t value;
    bool direct, inlined;
    ARRAY(struct point) curve; /* a start, then three points for each cubic Bézier piece */
};

struct graph {
    ARRAY(struct graph_node) nodes;
    ARRAY(struct graph_edge) edges; /* the heaviest first */
    const char *title, *subtitle, *unit;
    int64_t total;
    double width, height;
    struct arena arena;
};

enum { GRAPH_COST_LINE = 13, GRAPH_COST_FONT = 10, GRAPH_PADDING = 6 };

/* Chooses nodes and edges, and sizes the nodes. */
void graph_build(const struct profile *profile, const struct call_graph_options *options,
                 struct graph *graph);
/* Once nodes and edges have their places. */
void graph_draw(const struct graph *graph, struct buffer *svg);
void graph_free(struct graph *graph);

/* From 0 to 1. */
double graph_share(const struct graph *graph, int64_t value);

#endif
