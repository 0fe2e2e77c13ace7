#include "report/svg/flame_change.h"

#include "report/svg/picture.h"

#include <math.h>
#include <stdio.h>

enum { ROWS_ABOVE_CHANGE = 3, FEWEST_ROWS_SKIPPED = 8, MOST_ROWS_INHERITED = 32 };
/* Of the largest change, which one must have for the picture to open on it. */
#define NOTABLE 0.25
/* Of a frame's change, which one callee must have for it to be that callee's. */
#define PASSED_UP 0.7
/* How much more of a frame than of its caller must have changed for the change to begin there. */
#define SHARPER 1.5

static double growth_of(const struct flame_node *node)
{
    return (double)(node->total - node->before);
}

static double changed_part(const struct flame_node *node)
{
    return fabs(growth_of(node)) / (double)MAX(node->width, 1);
}

static bool is_real(const struct diff *diff, const struct flame_tree *tree,
                    const struct flame_node *node)
{
    const char *name = node->depth ? interned_bytes(&tree->names, node->name) : "";

    return diff_part_is_real(diff, name, node->before, node->total);
}

static bool is_one_sided(const struct flame_node *node)
{
    return !node->before != !node->total;
}

const char *change_kind(const struct diff *diff, const struct flame_tree *tree,
                        const struct flame_node *node)
{
    static const char *const kinds[2][3] = {{"less1", "less2", "less3"},
                                            {"more1", "more2", "more3"}};
    const double part = changed_part(node);
    const int step = (part >= 0.05) + (part >= 0.2) + (part >= 0.45);

    if (!is_one_sided(node))
        return step && is_real(diff, tree, node) ? kinds[growth_of(node) > 0][step - 1] : "same";
    /* All that a new frame calls is new there too, however small. */
    for (int rows = 0; rows < MOST_ROWS_INHERITED && is_one_sided(node); rows++) {
        if (is_real(diff, tree, node))
            return node->total ? "added" : "removed";
        node = &tree->nodes.items[node->parent];
    }
    return "same";
}

struct amount change_figure(const struct flame_node *node, const char *unit)
{
    const int64_t growth = node->total - node->before;
    const char *sign = growth > 0 ? "+" : "-";
    struct amount figure;

    if (!growth)
        return format_value(node->total, unit);
    if (!node->before || !node->total)
        snprintf(figure.text, sizeof figure.text, "%s, %s", node->total ? "new" : "removed",
                 format_value(llabs(growth), unit).text);
    else
        snprintf(figure.text, sizeof figure.text, "%s%s (%s%s)", sign,
                 format_value(llabs(growth), unit).text, sign,
                 format_percent(fabs((double)growth), (double)node->before).text);
    return figure;
}

static bool is_coloured(const struct diff *diff, const struct flame_tree *tree, uint32_t index)
{
    return strcmp(change_kind(diff, tree, &tree->nodes.items[index]), "same") != 0;
}

uint32_t change_opening(const struct diff *diff, const struct flame_tree *tree)
{
    const struct flame_node *nodes = tree->nodes.items;
    bool *is_passed_up = xcalloc(tree->nodes.count, sizeof *is_passed_up);
    uint32_t first = UINT32_MAX;
    double largest = 0;

    ARRAY_EACH (index, tree->shown) {
        const struct flame_node *node = &nodes[*index];

        if (!*index || !is_coloured(diff, tree, *index))
            continue;
        largest = fmax(largest, fabs(growth_of(node)));
        if (growth_of(&nodes[node->parent]) != 0)
            is_passed_up[node->parent] |=
                growth_of(node) / growth_of(&nodes[node->parent]) >= PASSED_UP;
    }
    ARRAY_EACH (index, tree->shown) {
        const struct flame_node *node = &nodes[*index];

        if (*index && fabs(growth_of(node)) >= NOTABLE * largest &&
            is_coloured(diff, tree, *index) &&
            (!is_passed_up[*index] ||
             changed_part(node) >= SHARPER * changed_part(&nodes[node->parent])))
            first = MIN(first, node->depth);
    }
    free(is_passed_up);
    return first != UINT32_MAX && first > ROWS_ABOVE_CHANGE + FEWEST_ROWS_SKIPPED
               ? first - ROWS_ABOVE_CHANGE
               : 1;
}

void change_add_legend(const struct diff *diff, const struct flame_tree *tree, struct buffer *svg)
{
    bool has_added = false, has_removed = false;
    int x = PICTURE_MARGIN;

    ARRAY_EACH (index, tree->shown) {
        const char *kind = change_kind(diff, tree, &tree->nodes.items[*index]);

        has_added |= strcmp(kind, "added") == 0;
        has_removed |= strcmp(kind, "removed") == 0;
    }
    if (has_added)
        picture_add_key(svg, &x, "added", "new");
    picture_add_key(svg, &x, "more2", "grew");
    picture_add_key(svg, &x, "same", "within noise, or under 5%");
    picture_add_key(svg, &x, "less2", "shrank");
    if (has_removed)
        picture_add_key(svg, &x, "removed", "removed");
}
