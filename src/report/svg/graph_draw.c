/* Draws a call graph that has been laid out. Edges' amounts take no part in the layout: each goes
 * at the first free place along its edge, the heaviest choosing first. */
#include "report/svg/graph.h"

#include "base/text/escape.h"
#include "base/text/units.h"
#include "report/svg/picture.h"

#include <math.h>

enum { NARROWEST = 640, AMOUNT_HEIGHT = 13 };

#define HEAVY_EDGE 0.1

struct box {
    struct point centre;
    double width, height;
};

typedef ARRAY(struct box) box_list;

static const struct {
    double least_self;
    const char *kind, *meaning;
} heats[] = {
    {0.2, "heat3", "self over 20%"},
    {0.05, "heat2", "over 5%"},
    {0.01, "heat1", "over 1%"},
    {0, "heat0", "less"},
};

static void draw_node(const struct graph *graph, const struct graph_node *node, struct buffer *svg)
{
    const double top = node->centre.y - node->height / 2;
    double y = top + GRAPH_PADDING + node->font_size;
    size_t heat = 0;

    while (graph_share(graph, node->self) < heats[heat].least_self)
        heat++;
    buffer_printf(svg, "<g class=\"node %s\"><title>",
                  is_admission(node->name) ? "unseen" : heats[heat].kind);
    text_add_xml(svg, node->name);
    buffer_printf(svg,
                  "</title><rect x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\" rx=\"5\"/>"
                  "<text class=\"name\" x=\"%.1f\" y=\"%.1f\" font-size=\"%.0f\">",
                  node->centre.x - node->width / 2, top, node->width, node->height, node->centre.x,
                  y - 1, node->font_size);
    text_add_xml(svg, node->label);
    buffer_add_text(svg, "</text>");
    y += node->font_size / 10;
    for (size_t i = 0; i < COUNT(node->costs) && node->costs[i]; i++) {
        y += GRAPH_COST_LINE;
        buffer_printf(svg, "<text class=\"cost\" x=\"%.1f\" y=\"%.1f\">", node->centre.x, y - 1);
        text_add_xml(svg, node->costs[i]);
        buffer_add_text(svg, "</text>");
    }
    buffer_add_text(svg, "</g>\n");
}

/* Graphviz ends a curve one arrowhead short of its node. */
static void draw_arrowhead(const struct graph_edge *edge, double stroke, struct buffer *svg)
{
    const struct point *end = &edge->curve.items[edge->curve.count - 1], *before = end - 1;

    while (before > edge->curve.items && before->x == end->x && before->y == end->y)
        before--;

    const double angle = atan2(end->y - before->y, end->x - before->x), half = 3 + stroke * 0.6;

    buffer_printf(svg,
                  "<polygon points=\"-1,%.1f 9,0 -1,%.1f\" "
                  "transform=\"translate(%.1f %.1f) rotate(%.0f)\"/>",
                  -half, half, end->x, end->y, angle * 180 / M_PI);
}

static void draw_edge(const struct graph *graph, const struct graph_edge *edge, struct buffer *svg)
{
    const double share = graph_share(graph, edge->value), stroke = 0.7 + 3.8 * sqrt(share);

    buffer_printf(svg, "<g class=\"edge%s%s\"><title>", share >= HEAVY_EDGE ? " heavy" : "",
                  edge->direct ? "" : " indirect");
    text_add_xml(svg, graph->nodes.items[edge->from].label);
    buffer_add_text(svg, " → ");
    text_add_xml(svg, graph->nodes.items[edge->to].label);
    buffer_printf(svg, ": %s%s</title><path stroke-width=\"%.1f\" d=\"",
                  format_value(edge->value, graph->unit).text, edge->inlined ? ", inlined" : "",
                  stroke);
    for (size_t i = 0; i < edge->curve.count; i++)
        buffer_printf(svg, "%c%.1f,%.1f", "MC "[MIN(i, 2)], edge -> curve.items[i].x,
                      edge->curve.items[i].y);
    buffer_add_text(svg, "\"/>");
    draw_arrowhead(edge, stroke, svg);
    buffer_add_text(svg, "</g>\n");
}

/* `part` runs from 0 at the start to just under 1 at the end. */
static struct point along(const struct graph_edge *edge, double part)
{
    const size_t pieces = (edge->curve.count - 1) / 3, piece = (size_t)(part * (double)pieces);
    const double t = part * (double)pieces - (double)piece, u = 1 - t;
    const double weights[] = {u * u * u, 3 * u * u * t, 3 * u * t * t, t * t * t};
    struct point point = {0};

    for (size_t i = 0; i < COUNT(weights); i++) {
        point.x += weights[i] * edge->curve.items[3 * piece + i].x;
        point.y += weights[i] * edge->curve.items[3 * piece + i].y;
    }
    return point;
}

static bool is_free(const box_list *taken, const struct box *box)
{
    ARRAY_EACH (other, *taken)
        if (2 * fabs(other->centre.x - box->centre.x) < other->width + box->width &&
            2 * fabs(other->centre.y - box->centre.y) < other->height + box->height)
            return false;
    return true;
}

static void draw_amount(const struct graph *graph, const struct graph_edge *edge, box_list *taken,
                        struct buffer *svg)
{
    static const double places[] = {0.5, 0.62, 0.38, 0.75, 0.25, 0.85, 0.15};
    const struct amount amount = format_value(edge->value, graph->unit);
    const double width = GRAPH_COST_FONT * GLYPH_EMS * (double)strlen(amount.text) + 4;

    /* The node below already shows this number. */
    if (edge->value == graph->nodes.items[edge->to].total)
        return;
    for (size_t i = 0; i < COUNT(places); i++) {
        const struct box box = {along(edge, places[i]), width, AMOUNT_HEIGHT};

        if (!is_free(taken, &box))
            continue;
        ARRAY_PUSH(*taken, box);
        buffer_printf(svg,
                      "<rect class=\"plate\" x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%d\" "
                      "rx=\"3\"/><text class=\"amount\" x=\"%.1f\" y=\"%.1f\">%s</text>\n",
                      box.centre.x - width / 2, box.centre.y - AMOUNT_HEIGHT / 2.0, width,
                      AMOUNT_HEIGHT, box.centre.x, box.centre.y + 3.5, amount.text);
        return;
    }
}

void graph_draw(const struct graph *graph, struct buffer *svg)
{
    const int width = MAX((int)graph->width + 4 * PICTURE_MARGIN, NARROWEST);
    const int height = PICTURE_TOP + (int)graph->height + 2 * PICTURE_MARGIN;
    box_list taken = {0};
    int x = PICTURE_MARGIN;

    picture_open(svg,
                 &(struct picture){width, height, graph->title, graph->subtitle, call_graph_style});
    for (size_t heat = 0; heat < COUNT(heats); heat++)
        picture_add_key(svg, &x, heats[heat].kind, heats[heat].meaning);
    buffer_printf(svg, "<g transform=\"translate(%.0f %d)\">\n", (width - graph->width) / 2,
                  PICTURE_TOP + PICTURE_MARGIN / 2);
    for (size_t i = graph->edges.count; i--;)
        draw_edge(graph, &graph->edges.items[i], svg);
    ARRAY_EACH (node, graph->nodes) {
        draw_node(graph, node, svg);
        ARRAY_PUSH(taken, (struct box){node->centre, node->width, node->height});
    }
    ARRAY_EACH (edge, graph->edges)
        draw_amount(graph, edge, &taken, svg);
    buffer_printf(svg, "</g>\n<script><![CDATA[\n%s]]></script>\n</svg>\n", call_graph_script);
    ARRAY_FREE(taken);
}
