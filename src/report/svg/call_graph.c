/* Graphviz is given only boxes and arrows, and asked only for their places. Without text to measure
 * it loads no fonts, which is over half of its time on a graph of this size, and no name can
 * confuse it. */
#include "report/svg/call_graph.h"

#include "base/clock.h"
#include "base/text/escape.h"
#include "base/text/units.h"
#include "report/svg/graph.h"
#include "report/svg/picture.h"
#include "report/svg/tool.h"

#include <errno.h>

#define USUAL_TIME_LIMIT (10 * SECOND)
#define POINTS_AN_INCH 72.0

struct call_graph_job {
    struct graph graph;
    struct buffer empty_picture;
    struct tool dot;
    int failure; /* errno, if dot did not start */
};

static int edge_weight(const struct graph *graph, const struct graph_edge *edge)
{
    return 1 + (int)(40 * graph_share(graph, edge->value));
}

static void add_skeleton(const struct graph *graph, struct buffer *dot)
{
    buffer_add_text(dot, "digraph{nodesep=0.2;ranksep=0.5;nslimit=4;mclimit=0.5;"
                         "node[shape=box,fixedsize=true,label=\"\"];edge[arrowsize=0.9]\n");
    for (size_t i = 0; i < graph->nodes.count; i++)
        buffer_printf(dot, "%zu[width=%.3f,height=%.3f]\n", i,
                      graph->nodes.items[i].width / POINTS_AN_INCH,
                      graph->nodes.items[i].height / POINTS_AN_INCH);
    ARRAY_EACH (edge, graph->edges)
        buffer_printf(dot, "%u->%u[weight=%d]\n", edge->from, edge->to, edge_weight(graph, edge));
    buffer_add_text(dot, "}\n");
}

static struct point read_point(char **at)
{
    const double x = strtod(*at, at);

    return (struct point){x * POINTS_AN_INCH, strtod(*at, at) * POINTS_AN_INCH};
}

/* "edge FROM TO COUNT X Y..." */
static void read_curve(struct graph *graph, char *at)
{
    const size_t from = strtoul(at, &at, 10), to = strtoul(at, &at, 10);
    const size_t count = strtoul(at, &at, 10);

    ARRAY_EACH (edge, graph->edges)
        if (edge->from == from && edge->to == to)
            while (edge->curve.count < count && *at) {
                const char *before = at;
                const struct point point = read_point(&at);

                if (at == before)
                    return;
                ARRAY_PUSH(edge->curve, point);
            }
}

/* Reads the output of dot -Tplain -y. */
static bool read_layout(struct graph *graph, char *text)
{
    size_t placed = 0;
    bool stopped = false;

    for (char *line; (line = strsep(&text, "\n"));) {
        char *at = line + strcspn(line, " ");

        if (text_starts_with(line, "graph ")) {
            (void)strtod(at, &at); /* the scale */

            const struct point size = read_point(&at);

            graph->width = size.x;
            graph->height = size.y;
        } else if (text_starts_with(line, "node ")) {
            const size_t node = strtoul(at, &at, 10);

            if (node >= graph->nodes.count)
                return false;
            graph->nodes.items[node].centre = read_point(&at);
            placed++;
        } else if (text_starts_with(line, "edge ")) {
            read_curve(graph, at);
        }
        stopped |= strcmp(line, "stop") == 0;
    }

    /* Graphviz now and then fails to route an edge. The rest is still worth seeing. */
    size_t routed = 0;

    ARRAY_EACH (edge, graph->edges)
        if (edge->curve.count >= 4)
            graph->edges.items[routed++] = *edge;
        else
            ARRAY_FREE(edge->curve);
    graph->edges.count = routed;
    return stopped && placed == graph->nodes.count;
}

struct call_graph_job *call_graph_start(const struct profile *profile,
                                        const struct call_graph_options *options)
{
    static char *const command[] = {"dot", "-Tplain", "-y", NULL};
    struct call_graph_job *job = NEW(struct call_graph_job);
    struct buffer skeleton = {0};

    graph_build(profile, options, &job->graph);
    if (!job->graph.nodes.count) {
        picture_empty(&job->empty_picture, job->graph.title, options->empty_reason);
        return job;
    }
    add_skeleton(&job->graph, &skeleton);
    if (!tool_start(&job->dot, command, &skeleton,
                    options->time_limit ? options->time_limit : USUAL_TIME_LIMIT))
        job->failure = errno;
    buffer_free(&skeleton);
    return job;
}

static bool draw(struct call_graph_job *job, struct buffer *svg, struct error *error)
{
    struct buffer layout = {0};
    struct error cause = {"dot gave no layout"};

    if (job->failure == ENOENT)
        return FAIL(error,
                    "there is no `dot` on PATH for the layout; install the package graphviz");
    if (job->failure)
        return FAIL(error, "cannot start Graphviz's dot: %s", strerror(job->failure));

    /* Its status says less than its output: it fails over one edge that it could not route. */
    tool_finish(&job->dot, &layout, &cause);

    const bool placed = read_layout(&job->graph, buffer_text(&layout));

    if (placed)
        graph_draw(&job->graph, svg);
    buffer_free(&layout);
    return placed || FAIL(error, "no call graph: %s; try `vigil graph --nodes 20`", cause.text);
}

bool call_graph_finish(struct call_graph_job *job, struct buffer *svg, struct error *error)
{
    const bool done = job->empty_picture.size || draw(job, svg, error);

    buffer_add(svg, job->empty_picture.bytes, job->empty_picture.size);
    buffer_free(&job->empty_picture);
    graph_free(&job->graph);
    free(job);
    return done;
}

void call_graph_dot(const struct profile *profile, const struct call_graph_options *options,
                    struct buffer *dot)
{
    struct graph graph;

    graph_build(profile, options, &graph);
    buffer_add_text(dot, "digraph calls {\n  labelloc=t;\n  label=\"");
    text_add_dot(dot, graph.title);
    buffer_add_text(dot, "\";\n  node [shape=box, style=rounded];\n");
    for (size_t i = 0; i < graph.nodes.count; i++) {
        const struct graph_node *node = &graph.nodes.items[i];

        buffer_printf(dot, "  n%zu [fontsize=%.0f, label=\"", i, node->font_size);
        text_add_dot(dot, node->label);
        for (size_t line = 0; line < COUNT(node->costs) && node->costs[line]; line++)
            buffer_printf(dot, "\\n%s", node->costs[line]);
        buffer_add_text(dot, "\", tooltip=\"");
        text_add_dot(dot, node->name);
        buffer_add_text(dot, "\"];\n");
    }
    ARRAY_EACH (edge, graph.edges)
        buffer_printf(dot, "  n%u -> n%u [label=\" %s\", weight=%d%s];\n", edge->from, edge->to,
                      format_value(edge->value, graph.unit).text, edge_weight(&graph, edge),
                      edge->direct ? "" : ", style=dashed");
    buffer_add_text(dot, "}\n");
    graph_free(&graph);
}
