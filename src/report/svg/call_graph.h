/* Call graphs, pruned to stay legible and laid out by Graphviz's `dot` in a child process. Start
 * them all, do other work, then finish each: they run side by side. Nothing else may reap children
 * in between. */
#ifndef VIGIL_REPORT_SVG_CALL_GRAPH_H
#define VIGIL_REPORT_SVG_CALL_GRAPH_H

#include "base/buffer.h"
#include "base/error.h"
#include "profile/profile.h"

struct call_graph_options {
    const char *title;
    size_t column;
    size_t max_nodes;         /* 0 means 40 */
    int64_t time_limit;       /* for dot, in nanoseconds from the start; 0 means 10 s */
    const char *empty_reason; /* shown if there is nothing to draw; may be NULL */
};

struct call_graph_job;

/* Neither argument is needed afterwards. An empty profile gets a picture without dot. */
struct call_graph_job *call_graph_start(const struct profile *profile,
                                        const struct call_graph_options *options);
/* Waits, adds the picture to `svg` and frees the job. Without Graphviz every job fails with the
 * same error, so show it once. */
bool call_graph_finish(struct call_graph_job *job, struct buffer *svg, struct error *error);

/* Adds the same graph as DOT source, which needs no Graphviz. */
void call_graph_dot(const struct profile *profile, const struct call_graph_options *options,
                    struct buffer *dot);

#endif
