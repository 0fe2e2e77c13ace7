/* Graphviz is given only boxes and arrows, and asked only for their places. Without text to measure
 * it loads no fonts, which is over half of its time on a graph of this size, and no name can
 * confuse it. */
#include "report/svg/call_graph.h"

#include "base/text/escape.h"
#include "base/text/units.h"
#include "report/svg/graph.h"
#include "report/svg/picture.h"
#include "report/tool.h"

#include <errno.h>
#include <math.h>

#define POINTS_AN_INCH 72.0
#define NODE_GAP 10.0
/* So that the picture fits a laptop's screen at its own size. */
#define USUAL_WIDTH 1180
#define ARROW_ROOM 20

struct member {
    struct graph graph;
    struct buffer empty_picture;
};

struct call_graphs {
    ARRAY(struct member) members;
    size_t taken;
    struct buffer skeletons, layouts;
    char *next_layout; /* NULL while dot runs */
    struct tool dot;
    bool is_early;
    int failure; /* errno, if dot did not start */
    struct error cause;
};

static int edge_weight(const struct graph *graph, const struct graph_edge *edge)
{
    return 1 + (int)(40 * graph_share(graph, edge->value));
}

static bool leads_to(const struct graph *graph, const bool *is_downward, uint32_t from, uint32_t to,
                     bool *seen)
{
    if (from == to || seen[from])
        return from == to;
    seen[from] = true;
    for (size_t i = 0; i < graph->edges.count; i++)
        if (is_downward[i] && graph->edges.items[i].from == from &&
            leads_to(graph, is_downward, graph->edges.items[i].to, to, seen))
            return true;
    return false;
}

/* Graphviz would put all of a function's callees in one row, however wide. Here each node goes in
 * the first row below its callers that has room, the weightiest first. */
static uint32_t *choose_rows(const struct graph *graph, double widest)
{
    const size_t count = graph->nodes.count;
    uint32_t *rows = xcalloc(count, sizeof *rows), *callers = xcalloc(count, sizeof *callers);
    bool *is_downward = xcalloc(graph->edges.count, sizeof *is_downward);
    bool *seen = xcalloc(count, sizeof *seen);
    ARRAY(double) used = {0};
    size_t under_way = 0;

    for (size_t i = 0; i < graph->edges.count; i++) {
        const struct graph_edge *edge = &graph->edges.items[i];

        is_downward[i] =
            !leads_to(graph, is_downward, edge->to, edge->from, memset(seen, 0, count));
        callers[edge->to] += is_downward[i];
    }
    for (size_t placed = 0; placed < count; placed++) {
        uint32_t node = UINT32_MAX;

        for (uint32_t i = 0; i < count; i++)
            if (!callers[i] && (node == UINT32_MAX ||
                                graph->nodes.items[i].total > graph->nodes.items[node].total))
                node = i;
        callers[node] = UINT32_MAX;

        const double width = graph->nodes.items[node].width + NODE_GAP;

        for (;; rows[node]++) {
            double *taken = ARRAY_AT(used, rows[node]);

            /* The arrows that have yet to arrive will pass through a new row. */
            if (*taken == 0)
                *taken = MIN((double)under_way * ARROW_ROOM, widest * 0.6);
            if (*taken + width <= widest)
                break;
        }
        used.items[rows[node]] += width;
        for (size_t i = 0; i < graph->edges.count; i++) {
            const uint32_t to = graph->edges.items[i].to;

            under_way -= is_downward[i] && to == node;
            if (is_downward[i] && graph->edges.items[i].from == node) {
                under_way++;
                callers[to]--;
                rows[to] = MAX(rows[to], rows[node] + 1);
            }
        }
    }
    ARRAY_FREE(used);
    free(seen);
    free(is_downward);
    free(callers);
    return rows;
}

static void add_skeleton(const struct graph *graph, struct buffer *dot)
{
    /* Many nodes in few columns would need arrows too long to lay out, or to follow. */
    const double width = USUAL_WIDTH * MAX((double)graph->nodes.count / 50, 1);
    uint32_t *rows = choose_rows(graph, width);

    buffer_printf(
        dot,
        "digraph{nodesep=%.2f;ranksep=0.35;nslimit=4;mclimit=0.5;ratio=compress;"
        "size=\"%.1f,9999\";node[shape=box,fixedsize=true,label=\"\"];edge[arrowsize=0.9]\n",
        NODE_GAP / POINTS_AN_INCH, width / POINTS_AN_INCH);
    for (size_t i = 0; i < graph->nodes.count; i++)
        buffer_printf(dot, "%zu[width=%.3f,height=%.3f]\n", i,
                      graph->nodes.items[i].width / POINTS_AN_INCH,
                      graph->nodes.items[i].height / POINTS_AN_INCH);
    ARRAY_EACH (edge, graph->edges) {
        const int drop = (int)rows[edge->to] - (int)rows[edge->from];

        buffer_printf(dot, "%u->%u[weight=%d,minlen=%d]\n", edge->from, edge->to,
                      edge_weight(graph, edge), abs(drop));
    }
    buffer_add_text(dot, "}\n");
    free(rows);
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

/* Reads one graph of the output of dot -Tplain -y. */
static bool read_layout(struct graph *graph, char **text)
{
    size_t placed = 0;
    bool stopped = false;

    for (char *line; !stopped && strchr(*text, '\n');) {
        line = strsep(text, "\n");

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

struct call_graphs *call_graphs_new(void)
{
    return NEW(struct call_graphs);
}

static void start_dot(struct call_graphs *batch, const struct buffer *input, int64_t time_limit)
{
    static char *const command[] = {"dot", "-Tplain", "-y", NULL};

    if (!tool_start(&batch->dot, command, input, time_limit))
        batch->failure = errno;
}

struct call_graphs *call_graphs_new_early(void)
{
    struct call_graphs *batch = call_graphs_new();

    start_dot(batch, NULL, 0);
    batch->is_early = !batch->failure;
    return batch;
}

void call_graphs_add(struct call_graphs *batch, const struct profile *profile,
                     const struct call_graph_options *options)
{
    struct member member = {0};

    graph_build(profile, options, &member.graph);
    if (member.graph.nodes.count)
        add_skeleton(&member.graph, &batch->skeletons);
    else
        picture_empty(&member.empty_picture, member.graph.title, options->empty_reason);
    ARRAY_PUSH(batch->members, member);
    if (batch->is_early) {
        tool_feed(&batch->dot, &batch->skeletons);
        batch->skeletons.size = 0;
    }
}

void call_graphs_start(struct call_graphs *batch, int64_t time_limit)
{
    if (batch->is_early)
        tool_end_input(&batch->dot, time_limit);
    else if (batch->skeletons.size && !batch->failure)
        start_dot(batch, &batch->skeletons, time_limit);
}

static bool draw(struct call_graphs *batch, struct graph *graph, struct buffer *svg,
                 struct error *error)
{
    if (batch->failure == ENOENT)
        return FAIL(error,
                    "there is no `dot` on PATH for the layout; install the package graphviz");
    if (batch->failure)
        return FAIL(error, "cannot start Graphviz's dot: %s", strerror(batch->failure));
    if (!batch->next_layout) {
        /* Its status says less than its output: it fails over one edge that it could not route. */
        batch->cause = (struct error){"dot gave no layout"};
        tool_finish(&batch->dot, &batch->layouts, &batch->cause);
        batch->next_layout = buffer_text(&batch->layouts);
    }
    if (!read_layout(graph, &batch->next_layout))
        return FAIL(error, "no call graph: %s; try `vigil graph --nodes 20`", batch->cause.text);
    graph_draw(graph, svg);
    return true;
}

bool call_graphs_take(struct call_graphs *batch, struct buffer *svg, struct error *error)
{
    struct member *member = &batch->members.items[batch->taken++];
    const bool done = member->empty_picture.size || draw(batch, &member->graph, svg, error);

    buffer_add(svg, member->empty_picture.bytes, member->empty_picture.size);
    buffer_free(&member->empty_picture);
    graph_free(&member->graph);
    return done;
}

void call_graphs_free(struct call_graphs *batch)
{
    if (batch->is_early && !batch->next_layout) { /* It was not needed. */
        tool_end_input(&batch->dot, 0);
        tool_finish(&batch->dot, &batch->layouts, NULL);
    }
    ARRAY_FREE(batch->members);
    buffer_free(&batch->skeletons);
    buffer_free(&batch->layouts);
    free(batch);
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
