#include "report/text/call_tree.h"

#include "base/text/escape.h"
#include "base/text/units.h"
#include "report/svg/flame_tree.h"

enum { FIGURES_WIDTH = 30, NARROWEST_NAME = 24, MOST_TWINS = 16 };

static int costliest_first(const void *left, const void *right, void *context)
{
    const struct flame_node *nodes = context;
    const uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

    return nodes[a].total != nodes[b].total ? COMPARE(nodes[b].total, nodes[a].total)
                                            : COMPARE(a, b);
}

/* A parent comes before its children among equals, so what is kept is a tree. */
static void build(const struct profile *profile, const struct call_tree_options *options,
                  struct flame_tree *tree)
{
    flame_tree_build(profile,
                     &(struct flame_options){
                         .column = options->column, .folded = true, .own_code = options->own_code},
                     tree);
    if (tree->shown.count - 1 <= options->rows)
        return;

    uint32_t *order = memcpy(xcalloc(tree->shown.count, sizeof *order), tree->shown.items,
                             tree->shown.count * sizeof *order);

    qsort_r(order, tree->shown.count, sizeof *order, costliest_first, tree->nodes.items);
    ARRAY_KEEP(index, tree->shown,
               costliest_first(index, &order[options->rows], tree->nodes.items) <= 0);
    free(order);
}

static const char *name_of(const struct flame_tree *tree, uint32_t index)
{
    return interned_bytes(&tree->names, tree->nodes.items[index].name);
}

/* Keeps a name apart from those of its siblings that would read the same. */
static void add_name(const struct flame_tree *tree, uint32_t index, size_t width,
                     struct buffer *out)
{
    const char *name = name_of(tree, index), *twins[MOST_TWINS];
    struct buffer own = {0}, other = {0};
    size_t count = 0;

    text_add_short_name(&own, name, width);
    for (size_t i = 1; text_width(name) > width && i < tree->shown.count && count < MOST_TWINS;
         i++) {
        const uint32_t sibling = tree->shown.items[i];

        if (tree->nodes.items[sibling].parent != tree->nodes.items[index].parent)
            continue;
        other.size = 0;
        text_add_short_name(&other, name_of(tree, sibling), width);
        if (strcmp(buffer_text(&own), buffer_text(&other)) == 0)
            twins[count++] = name_of(tree, sibling);
    }
    text_add_name_among(out, name, width, twins, count);
    buffer_free(&own);
    buffer_free(&other);
}

void call_tree_text(const struct profile *profile, const struct call_tree_options *options,
                    const struct terminal *terminal, struct buffer *out)
{
    const char *unit = profile_text(profile, profile->types[options->column].unit);
    const bool fitted = terminal->interactive || getenv("COLUMNS");
    const size_t room = MAX(terminal->width, FIGURES_WIDTH + NARROWEST_NAME) - FIGURES_WIDTH;
    struct flame_tree tree;

    build(profile, options, &tree);
    buffer_printf(out, "\n%s%11s %16s  function%s\n", terminal->dim, "total", "self",
                  terminal->reset);
    for (size_t i = 1; i < tree.shown.count; i++) {
        const struct flame_node *node = &tree.nodes.items[tree.shown.items[i]];
        const size_t indent = MIN(2 * (node->depth - 1), fitted ? room - NARROWEST_NAME : SIZE_MAX);

        buffer_printf(out, "%11s %s%5s%s %10s  %*s%s", format_value(node->total, unit).text,
                      terminal->dim,
                      format_percent((double)node->total, (double)tree.nodes.items[0].total).text,
                      terminal->reset, node->self ? format_value(node->self, unit).text : "",
                      (int)indent, "", node->in_runtime ? terminal->dim : "");
        add_name(&tree, tree.shown.items[i], fitted ? room - indent : SIZE_MAX, out);
        buffer_printf(out, "%s\n", terminal->reset);
    }
    if (tree.shown.count < tree.nodes.count)
        buffer_printf(out, "%s  and %s smaller; -n shows more%s\n", terminal->dim,
                      format_count((int64_t)(tree.nodes.count - tree.shown.count)).text,
                      terminal->reset);
    flame_tree_free(&tree);
}

void call_tree_json(const struct profile *profile, const struct call_tree_options *options,
                    struct json *json)
{
    struct flame_tree tree;

    build(profile, options, &tree);
    for (size_t i = 1; i < tree.shown.count; i++) {
        const struct flame_node *node = &tree.nodes.items[tree.shown.items[i]];

        json_open_object(json, NULL);
        json_string(json, "name", name_of(&tree, tree.shown.items[i]));
        json_integer(json, "depth", node->depth - 1);
        json_integer(json, "self", node->self);
        json_integer(json, "total", node->total);
        json_close(json);
    }
    flame_tree_free(&tree);
}
