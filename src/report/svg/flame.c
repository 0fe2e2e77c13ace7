/* The file holds the graph twice: drawn, for viewers that run no script, down to frames a pixel
 * wide; and as data, with the narrow frames too, from which web/svg/flame.mjs draws each zoomed
 * view. The root is at the top, where the file opens, however deep the stacks are. */
#include "report/svg/flame.h"

#include "base/text/escape.h"
#include "base/text/json.h"
#include "base/text/units.h"
#include "report/svg/flame_change.h"
#include "report/svg/picture.h"

#include <math.h>
#include <stdio.h>

enum { WIDTH = 1200, SPAN = WIDTH - 2 * PICTURE_MARGIN, ROW = 19, FONT_SIZE = 11, PADDING = 4 };
enum { MOST_DRAWN = 2500, SHADES = 4, FEWEST_GLYPHS = 4, NAME_BESIDE_SHARE = 24 };

/* A frame that spends less than this in its main state is drawn pale. */
#define PURE_STATE 0.8

struct flame {
    const struct flame_options *options;
    struct flame_tree tree;
    const char *unit;
    const char *own_kind; /* of the program's own frames */
    struct buffer *svg;
    uint32_t opening; /* Without a script, the rows between the root and this one are not drawn. */
};

/* CSS classes. */
struct kind {
    char text[24];
};

static const char *name_of(const struct flame *flame, const struct flame_node *node)
{
    return interned_bytes(&flame->tree.names, node->name);
}

static struct kind state_kind(const struct state_times *times, int64_t total)
{
    struct kind kind;
    size_t longest = 0;

    for (size_t state = 1; state < STATE_COUNT; state++)
        if (times->of[state] > times->of[longest])
            longest = state;
    stpcpy(stpcpy(kind.text, state_names[longest]),
           (double)times->of[longest] < PURE_STATE * (double)total ? " mixed" : "");
    return kind;
}

static struct kind kind_of(const struct flame *flame, uint32_t index)
{
    const struct flame_node *node = &flame->tree.nodes.items[index];
    const char *name = name_of(flame, node);
    struct kind kind = {""};

    if (flame->options->diff) {
        stpcpy(kind.text, change_kind(flame->options->diff, &flame->tree, node));
        return kind;
    }
    if (!index || node->is_group)
        return (struct kind){"root"};
    if (is_admission(name))
        return (struct kind){"unseen"};
    if (flame->options->by_state)
        return state_kind(&flame->tree.states.items[index], node->total);
    *stpcpy(kind.text, node->in_runtime ? "lib" : flame->own_kind) =
        (char)('0' + hash_text(name) % SHADES);
    return kind;
}

static void add_state_legend(const struct flame *flame, int *x)
{
    for (size_t state = 0; state < STATE_COUNT; state++) {
        const int64_t time = flame->tree.states.items[0].of[state];
        const double whole = (double)flame->tree.nodes.items[0].total;
        char *meaning =
            xasprintf("%s %s", state_names[state], format_percent((double)time, whole).text);

        if (time)
            picture_add_key(flame->svg, x, state_names[state], meaning);
        free(meaning);
    }
}

static void add_legend(const struct flame *flame)
{
    bool runtime = false, unseen = false, mixed = false;
    int x = PICTURE_MARGIN;

    ARRAY_EACH (index, flame->tree.shown) {
        const struct flame_node *node = &flame->tree.nodes.items[*index];

        runtime |= node->in_runtime;
        unseen |= is_admission(name_of(flame, node));
        mixed |= flame->options->by_state && strchr(kind_of(flame, *index).text, ' ');
    }
    if (flame->options->diff) {
        change_add_legend(flame->options->diff, &flame->tree, flame->svg);
        return;
    }
    if (flame->options->by_state) {
        add_state_legend(flame, &x);
    } else {
        picture_add_key(flame->svg, &x, unit_bytes(flame->unit) ? "heap1" : "own1", "program");
        if (runtime)
            picture_add_key(flame->svg, &x, "lib1", "system");
    }
    if (mixed)
        picture_add_key(flame->svg, &x, "sleep mixed", "pale: mixed");
    if (unseen)
        picture_add_key(flame->svg, &x, "unseen", "not seen");
}

/* A row of its own says how many were skipped. */
static uint32_t row_of(const struct flame *flame, uint32_t depth)
{
    return depth && flame->opening > 1 ? depth - flame->opening + 2 : depth;
}

static void add_frame(const struct flame *flame, uint32_t index, int64_t start)
{
    const struct flame_node *node = &flame->tree.nodes.items[index],
                            *root = flame->tree.nodes.items;
    const double scale = SPAN / (double)root->width, width = (double)node->width * scale;
    const double x = PICTURE_MARGIN + (double)start * scale;
    const double glyphs = (width - 2 * PADDING) / (FONT_SIZE * GLYPH_EMS);
    const uint32_t y = PICTURE_TOP + row_of(flame, node->depth) * ROW;
    const bool is_change = flame->options->diff;
    const struct amount amount =
        is_change ? change_figure(node, flame->unit) : format_value(node->total, flame->unit);
    struct buffer *svg = flame->svg;

    buffer_printf(svg, "<g class=\"%s\"><title>", kind_of(flame, index).text);
    picture_add_name(svg, name_of(flame, node), 100);
    buffer_printf(svg,
                  " (%s)</title><rect x=\"%.1f\" y=\"%u\" width=\"%.1f\" height=\"%d\" rx=\"2\"/>",
                  amount.text, x, y, width - MIN(1, width / 4), ROW - 1);
    if (glyphs >= FEWEST_GLYPHS) {
        const struct amount share =
            is_change ? amount : format_percent((double)node->width, (double)root->width);
        const size_t spare = (size_t)MAX(glyphs - (double)strlen(share.text) - 1, 0);
        const bool has_room = spare >= MIN(text_width(name_of(flame, node)), NAME_BESIDE_SHARE);

        buffer_printf(svg, "<text x=\"%.1f\" y=\"%u\">", x + PADDING, y + ROW - 6);

        const size_t used =
            picture_add_name(svg, name_of(flame, node), has_room ? spare : (size_t)glyphs);

        buffer_add_text(svg, "</text>");
        if (has_room) {
            buffer_printf(svg, "<text class=\"figure\" x=\"%.1f\" y=\"%u\">",
                          x + PADDING + (double)(used + 1) * FONT_SIZE * GLYPH_EMS, y + ROW - 6);
            text_add_xml(svg, share.text);
            buffer_add_text(svg, "</text>");
        }
    }
    buffer_add_text(svg, "</g>\n");
}

/* The least width that is drawn without a script, and the rows that then take. */
static double least_drawn(const struct flame_tree *tree, uint32_t *rows)
{
    double least = (double)tree->nodes.items[0].width / SPAN * 2;

    for (;;) {
        size_t count = 0;

        *rows = 1;
        ARRAY_EACH (index, tree->shown) {
            const struct flame_node *node = &tree->nodes.items[*index];

            if ((double)node->width >= least) {
                count++;
                *rows = MAX(*rows, node->depth + 1);
            }
        }
        if (count <= MOST_DRAWN)
            return least;
        least *= 1.25;
    }
}

static void add_frames(const struct flame *flame, double least)
{
    ARRAY(int64_t) next_start = {0}; /* by depth */

    buffer_add_text(flame->svg, "<g id=\"frames\">\n");
    if (flame->opening > 1)
        buffer_printf(flame->svg,
                      "<g class=\"same\"><rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\"/><text "
                      "x=\"%d\" y=\"%d\">… %u rows of callers, which a browser shows</text></g>\n",
                      PICTURE_MARGIN, PICTURE_TOP + ROW, SPAN - 1, ROW - 1,
                      PICTURE_MARGIN + PADDING, PICTURE_TOP + 2 * ROW - 6, flame->opening - 1);
    ARRAY_EACH (index, flame->tree.shown) {
        const struct flame_node *node = &flame->tree.nodes.items[*index];
        const int64_t start = *ARRAY_AT(next_start, node->depth);

        *ARRAY_AT(next_start, node->depth) = start + node->width;
        *ARRAY_AT(next_start, node->depth + 1) = start;
        if ((double)node->width >= least && (!node->depth || node->depth >= flame->opening))
            add_frame(flame, *index, start);
    }
    buffer_add_text(flame->svg, "</g>\n");
    ARRAY_FREE(next_start);
}

static void add_name_list(struct json *json, const char *key, const struct intern_table *names)
{
    struct buffer fitted = {0};

    json_open_array(json, key);
    ARRAY_EACH (name, names->entries) {
        fitted.size = 0;
        text_add_short_name(&fitted, name->bytes, FLAME_NAME_COLUMNS);
        json_string(json, NULL, buffer_text(&fitted));
    }
    json_close(json);
    buffer_free(&fitted);
}

/* web/svg/flame.mjs describes this data as `FlameData`. */
static void add_data(const struct flame *flame)
{
    const struct flame_tree *tree = &flame->tree;
    struct intern_table names = {0}, kinds = {0};
    struct json json = {flame->svg};

    buffer_add_text(flame->svg, "<script id=\"data\" type=\"application/json\"><![CDATA[");
    json_open_object(&json, NULL);
    json_integer(&json, "nanoseconds", unit_nanoseconds(flame->unit));
    json_integer(&json, "bytes", unit_bytes(flame->unit));
    json_bool(&json, "compared", flame->options->diff);
    json_integer(&json, "opening", flame->opening);
    json_bool(&json, "inverted", flame->options->inverted);
    json_bool(&json, "pruned", tree->too_deep || tree->shown.count < tree->nodes.count);
    json_open_array(&json, "states");
    for (size_t state = 0; flame->options->by_state && state < STATE_COUNT; state++)
        json_string(&json, NULL, state_names[state]);
    json_close(&json);
    json_open_array(&json, "frames");
    ARRAY_EACH (index, tree->shown) {
        const struct flame_node *node = &tree->nodes.items[*index];

        json_open_array(&json, NULL);
        json_integer(&json, NULL, node->depth);
        json_integer(&json, NULL, intern_text(&names, name_of(flame, node)));
        json_integer(&json, NULL, intern_text(&kinds, kind_of(flame, *index).text));
        json_integer(&json, NULL, node->width);
        if (flame->options->diff) {
            json_integer(&json, NULL, node->before);
            json_integer(&json, NULL, node->total);
        } else {
            json_integer(&json, NULL, node->self);
            for (size_t state = 0; flame->options->by_state && state < STATE_COUNT; state++)
                json_integer(&json, NULL, tree->states.items[*index].of[state]);
        }
        json_close(&json);
    }
    json_close(&json);
    add_name_list(&json, "names", &names);
    add_name_list(&json, "kinds", &kinds);
    json_close(&json);
    buffer_add_text(flame->svg, "]]></script>\n");
    intern_free(&names);
    intern_free(&kinds);
}

static char *subtitle_of(const struct flame *flame, const struct profile *profile)
{
    const struct flame_options *options = flame->options;
    const struct flame_node *root = flame->tree.nodes.items;
    char *total = describe_value(profile, options->column, root->total);
    struct buffer text = {0};

    if (options->diff)
        buffer_printf(&text, "%s → ", format_value(root->before, flame->unit).text);
    buffer_printf(&text, "%s · %s", total,
                  options->inverted ? "each function is above its callers"
                                    : "each function is above those it calls");
    if (options->folded)
        buffer_add_text(&text, " · recursion is folded");
    if (flame->tree.too_deep)
        buffer_add_text(&text, " · the deepest stacks are cut");
    if (flame->tree.has_negatives)
        buffer_add_text(&text, " · negative values are left out");
    free(total);
    return buffer_text(&text);
}

void flame_graph(const struct profile *profile, const struct flame_options *options,
                 struct buffer *svg)
{
    struct flame flame = {options, .svg = svg};
    uint32_t rows;

    flame.unit = profile_text(profile, profile->types[options->column].unit);
    flame.own_kind = unit_bytes(flame.unit) ? "heap" : "own";
    flame_tree_build(profile, options, &flame.tree);
    if (flame.tree.nodes.items[0].width) {
        const double least = least_drawn(&flame.tree, &rows);
        char *subtitle = subtitle_of(&flame, profile);

        flame.opening = options->diff ? change_opening(options->diff, &flame.tree) : 1;
        rows = row_of(&flame, MAX(rows, flame.opening));
        picture_open(svg, &(struct picture){WIDTH, PICTURE_TOP + (int)rows * ROW + PICTURE_MARGIN,
                                            options->title, subtitle, flame_style});
        add_legend(&flame);
        add_frames(&flame, least);
        add_data(&flame);
        buffer_printf(svg, "<script><![CDATA[\n%s]]></script>\n</svg>\n", flame_script);
        free(subtitle);
    } else {
        picture_empty(svg, options->title,
                      flame.tree.has_negatives ? "Every value in the profile is negative."
                                               : options->empty_reason);
    }
    flame_tree_free(&flame.tree);
}
