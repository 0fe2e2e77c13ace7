/* Call graphs, pruned to stay legible and laid out by Graphviz's `dot` in a child process. One
 * process serves a whole batch, since its start costs more than a layout. Add the graphs, start,
 * do other work, then take each in order. Nothing else may reap children in between. */
#ifndef VIGIL_REPORT_SVG_CALL_GRAPH_H
#define VIGIL_REPORT_SVG_CALL_GRAPH_H

#include "base/buffer.h"
#include "base/error.h"
#include "profile/profile.h"

struct call_graph_options {
    const char *title;
    size_t column;
    size_t max_nodes;         /* 0 means 40 */
    const char *empty_reason; /* shown if there is nothing to draw; may be NULL */
};

struct call_graphs *call_graphs_new(void);
/* For graphs of the usual size: dot starts now, and lays out each as soon as it is added. */
struct call_graphs *call_graphs_new_early(void);
/* Neither argument is needed afterwards. An empty profile gets a picture without dot. */
void call_graphs_add(struct call_graphs *batch, const struct profile *profile,
                     const struct call_graph_options *options);
void call_graphs_start(struct call_graphs *batch, int64_t time_limit);
/* Waits, and adds the next picture to `svg`. Without Graphviz each fails with the same error, so
 * show it once. */
bool call_graphs_take(struct call_graphs *batch, struct buffer *svg, struct error *error);
/* After every picture has been taken, or if none was added. */
void call_graphs_free(struct call_graphs *batch);

/* Adds the same graph as DOT source, which needs no Graphviz. */
void call_graph_dot(const struct profile *profile, const struct call_graph_options *options,
                    struct buffer *dot);

#endif
