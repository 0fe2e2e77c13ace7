/* Most functions of a large profile only pass their cost from one caller to one callee. Those that
 * earn a node are where cost is spent, splits or joins; a dashed edge passes over the others. */
#include "report/svg/graph.h"

#include "analysis/calls.h"
#include "base/text/escape.h"
#include "base/text/units.h"
#include "profile/hotspots.h"
#include "report/svg/picture.h"

#include <math.h>

enum { USUAL_NODES = 40, LABEL_COLUMNS = 28, NAME_COLUMNS = 400 };

/* Shares of the total below which nothing is drawn, unless there is room to spare. */
#define LEAST_NODE 0.005
#define LEAST_EDGE 0.004

struct candidate {
    struct hotspot row;
    double score;
};

double graph_share(const struct graph *graph, int64_t value)
{
    return MIN(fabs((double)value) / (double)graph->total, 1);
}

static const char *keep_text(struct graph *graph, const char *text, size_t columns)
{
    struct buffer fitted = {0};

    text_add_short_name(&fitted, text, columns);
    text = arena_copy(&graph->arena, fitted.bytes, fitted.size);
    buffer_free(&fitted);
    return text;
}

static const char *keep_cost(struct graph *graph, const char *kind, int64_t value)
{
    char *text = xasprintf("%s %s (%s)", kind, format_value(value, graph->unit).text,
                           format_percent((double)value, (double)graph->total).text);
    const char *kept = keep_text(graph, text, NAME_COLUMNS);

    free(text);
    return kept;
}

static void add_node(struct graph *graph, const struct profile *profile, const struct hotspot *row)
{
    const char *name = profile_text(profile, row->name);
    struct graph_node node = {keep_text(graph, name, NAME_COLUMNS),
                              keep_text(graph, name, LABEL_COLUMNS), .self = row->self,
                              .total = row->total};
    size_t lines = 0;

    if (row->self)
        node.costs[lines++] = keep_cost(graph, "self", row->self);
    if (row->total != row->self)
        node.costs[lines++] = keep_cost(graph, "total", row->total);
    ARRAY_PUSH(graph->nodes, node);
}

static void size_node(const struct graph *graph, struct graph_node *node)
{
    size_t lines = 0, widest = 0;

    for (; lines < COUNT(node->costs) && node->costs[lines]; lines++)
        widest = MAX(widest, strlen(node->costs[lines]));
    node->font_size = round(11 + 10 * sqrt(graph_share(graph, node->self)));
    node->width = GLYPH_EMS * MAX(node->font_size * (double)text_width(node->label),
                                  (double)(GRAPH_COST_FONT * widest)) +
                  3 * GRAPH_PADDING;
    node->height = 1.2 * node->font_size + (double)(lines * GRAPH_COST_LINE) + 2 * GRAPH_PADDING;
}

/* Sets apart the nodes whose names were shortened to the same label, and sizes all. */
static void label_nodes(struct graph *graph)
{
    ARRAY(const char *) labels = {0}, twins = {0};
    struct buffer text = {0};

    ARRAY_EACH (node, graph->nodes) {
        twins.count = text.size = 0;
        ARRAY_EACH (other, graph->nodes)
            if (strcmp(node->label, other->label) == 0)
                ARRAY_PUSH(twins, other->name);
        text_add_name_among(&text, node->name, LABEL_COLUMNS, twins.items, twins.count);
        ARRAY_PUSH(labels, twins.count > 1 ? keep_text(graph, buffer_text(&text), NAME_COLUMNS)
                                           : node->label);
    }
    for (size_t i = 0; i < labels.count; i++) {
        graph->nodes.items[i].label = labels.items[i];
        size_node(graph, &graph->nodes.items[i]);
    }
    ARRAY_FREE(labels);
    ARRAY_FREE(twins);
    buffer_free(&text);
}

ORDER(by_score, struct candidate, COMPARE(b->score, a->score) ?: COMPARE(a->row.name, b->row.name))

/* Sets `numbers[name]` to each chosen function's node plus 1. Returns how many there were. */
static size_t choose_nodes(struct graph *graph, const struct profile *profile,
                           const struct call_graph_options *options, uint32_t *numbers)
{
    const size_t most = options->max_nodes ? options->max_nodes : USUAL_NODES;
    struct {
        double in, out;
    } *heaviest = xcalloc(profile_string_count(profile), sizeof *heaviest);
    ARRAY(struct candidate) candidates = {0};
    struct hotspots hotspots;
    call_list calls;

    hotspots_find(profile, options->column, &hotspots);
    calls_find(profile, options->column, NULL, &calls);
    ARRAY_EACH (call, calls) {
        const double share = graph_share(graph, call->value);

        heaviest[call->callee].in = MAX(heaviest[call->callee].in, share);
        heaviest[call->caller].out = MAX(heaviest[call->caller].out, share);
    }
    ARRAY_EACH (row, hotspots.rows) {
        const double total = graph_share(graph, row->total);
        const double splits = total - heaviest[row->name].out;
        const double joins = total - heaviest[row->name].in;
        const bool landmark = strcmp(profile_text(profile, row->name), "main") == 0;
        const double score =
            graph_share(graph, row->self) + splits + joins / 4 + total / (landmark ? 4 : 500);

        ARRAY_PUSH(candidates, (struct candidate){*row, score - (total < LEAST_NODE)});
    }
    ARRAY_SORT(candidates, by_score);
    ARRAY_EACH (candidate, candidates) {
        const size_t room = candidate->score < 0 && !options->max_nodes ? most / 4 : most;

        if (graph->nodes.count >= room)
            break;
        add_node(graph, profile, &candidate->row);
        numbers[candidate->row.name] = (uint32_t)graph->nodes.count;
    }

    const size_t functions = candidates.count;

    label_nodes(graph);
    ARRAY_FREE(candidates);
    ARRAY_FREE(calls);
    hotspots_free(&hotspots);
    free(heaviest);
    return functions;
}

/* Each node keeps its heaviest way in. Other edges are kept, heaviest first, up to a number that
 * Graphviz lays out quickly and that the eye can follow. */
static void choose_edges(struct graph *graph, const struct profile *profile, size_t column,
                         const uint32_t *numbers)
{
    bool *kept = xcalloc(profile_string_count(profile), sizeof *kept);
    bool *reached = xcalloc(graph->nodes.count, sizeof *reached);
    size_t spare = graph->nodes.count * 2 / 3 + 8;
    call_list calls;

    for (size_t name = 0; name < profile_string_count(profile); name++)
        kept[name] = numbers[name];
    calls_find(profile, column, kept, &calls);
    ARRAY_EACH (call, calls) {
        const uint32_t to = numbers[call->callee] - 1;

        if (reached[to] && (!spare || graph_share(graph, call->value) < LEAST_EDGE))
            continue;
        spare -= reached[to];
        reached[to] = true;
        ARRAY_PUSH(graph->edges, (struct graph_edge){numbers[call->caller] - 1, to, call->value,
                                                     call->direct, call->inlined});
    }
    ARRAY_FREE(calls);
    free(reached);
    free(kept);
}

void graph_build(const struct profile *profile, const struct call_graph_options *options,
                 struct graph *graph)
{
    const size_t column = options->column;

    *graph = (struct graph){0};
    graph->title = keep_text(graph, options->title ? options->title : "Call graph", NAME_COLUMNS);
    graph->unit = keep_text(graph, profile_text(profile, profile->types[column].unit), 40);
    ARRAY_EACH (sample, profile->samples)
        graph->total += llabs(sample->values[column]);
    if (!graph->total)
        return;

    uint32_t *numbers = xcalloc(profile_string_count(profile), sizeof *numbers);
    const size_t functions = choose_nodes(graph, profile, options, numbers);
    char *total = describe_value(profile, column, profile_total(profile, column));
    char *subtitle = xasprintf("%s · %zu of %s functions · a dashed arrow passes over others",
                               total, graph->nodes.count, format_count((int64_t)functions).text);

    choose_edges(graph, profile, column, numbers);
    graph->subtitle = keep_text(graph, graph->nodes.count < functions ? subtitle : total, 200);
    free(subtitle);
    free(total);
    free(numbers);
}

void graph_free(struct graph *graph)
{
    ARRAY_EACH (edge, graph->edges)
        ARRAY_FREE(edge->curve);
    ARRAY_FREE(graph->nodes);
    ARRAY_FREE(graph->edges);
    arena_free(&graph->arena);
}
