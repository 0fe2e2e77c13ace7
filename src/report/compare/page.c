/* change.html: one file that needs no network. It is the files of web/change around the JSON that
 * web/change/data.mjs describes. */
#include "report/compare/forms.h"

#include "base/text/escape.h"
#include "profile/hotspots.h"
#include "profile/origin.h"
#include "report/compare/wording.h"
#include "report/page/parts.h"
#include "report/svg/flame_change.h"

#include <math.h>

enum { MOST_FUNCTIONS = 5000, MOST_LINES = 20000, MOST_SOURCE_NODES = 1000000 };

extern const char change_page_html[], change_page_style[], change_page_script[];

static void add_text(struct json *json, const char *key, char *text)
{
    json_string(json, key, text);
    free(text);
}

static void add_measures(struct json *json, const struct comparison *comparison)
{
    json_open_array(json, "measures");
    ARRAY_EACH (measure, comparison->measures) {
        json_open_object(json, NULL);
        json_string(json, "name", measure->name);
        json_string(json, "missing", measure->missing);
        for (enum side side = 0; side < SIDES; side++)
            json_string(json, side ? "after" : "before",
                        format_value(llround(measure->tally.mean[side]), measure->unit).text);
        json_string(json, "change", format_change(measure->interval.change).text);
        json_string(json, "interval", format_interval(&measure->interval).text);
        json_integer(json, "direction", measure->is_real * COMPARE(measure->interval.change, 0));
        json_close(json);
    }
    json_close(json);
}

static void add_frames(struct json *json, const struct diff *diff, struct intern_table *strings)
{
    struct flame_tree tree;

    flame_tree_build(
        diff->after,
        &(struct flame_options){.column = diff->after_column, .folded = true, .diff = diff}, &tree);
    json_bool(json, "isPruned", tree.too_deep || tree.shown.count < tree.nodes.count);
    json_integer(json, "opening", change_opening(diff, &tree));
    json_open_array(json, "frames");
    ARRAY_EACH (index, tree.shown) {
        const struct flame_node *node = &tree.nodes.items[*index];

        json_open_array(json, NULL);
        json_integer(json, NULL, node->depth);
        json_integer(json, NULL, intern_text(strings, interned_bytes(&tree.names, node->name)));
        json_integer(json, NULL, intern_text(strings, change_kind(diff, &tree, node)));
        json_integer(json, NULL, node->width);
        json_integer(json, NULL, node->before);
        json_integer(json, NULL, node->total);
        json_close(json);
    }
    json_close(json);
    flame_tree_free(&tree);
}

static void add_functions(struct json *json, const struct breakdown *breakdown,
                          struct intern_table *strings)
{
    const struct diff *diff = &breakdown->diff;

    json_integer(json, "functionCount", (int64_t)diff->rows.count);
    json_open_array(json, "functions");
    for (size_t i = 0; i < MIN(diff->rows.count, MOST_FUNCTIONS); i++) {
        const struct diff_row *row = &diff->rows.items[i];
        const struct change *changes[] = {&row->own, &row->self, &row->total};

        json_open_array(json, NULL);
        json_integer(json, NULL, intern_text(strings, row->name));
        for (size_t j = 0; j < COUNT(changes); j++) {
            json_integer(json, NULL, changes[j]->before);
            json_integer(json, NULL, changes[j]->after);
            json_integer(json, NULL, change_is_real(changes[j]));
        }
        json_close(json);
    }
    json_close(json);
    json_open_array(json, "causes");
    ARRAY_EACH (cause, breakdown->causes) {
        json_open_object(json, NULL);
        json_string(json, "name", cause->row->name);
        json_string(json, "under", cause->under);
        json_string(json, "inside", cause->inside);
        json_bool(json, "isTotal", cause->is_total);
        json_close(json);
    }
    json_close(json);
}

static void add_lines(struct json *json, const struct profile *profile, size_t column,
                      struct intern_table *strings)
{
    struct hotspots lines;
    size_t count = 0;

    hotspots_find_lines(profile, column, &lines);
    hotspots_sort_by_total(profile, &lines);
    json_open_array(json, NULL);
    ARRAY_EACH (line, lines.rows) {
        if (!line->file || !line->line || count++ >= MOST_LINES)
            continue;
        json_open_array(json, NULL);
        json_integer(json, NULL, intern_text(strings, profile_text(profile, line->name)));
        json_integer(json, NULL, intern_text(strings, profile_text(profile, line->file)));
        json_integer(json, NULL, line->line);
        json_integer(json, NULL, line->total);
        json_close(json);
    }
    json_close(json);
    hotspots_free(&lines);
}

static void add_breakdown(struct json *json, const struct breakdown *breakdown,
                          struct intern_table *strings)
{
    const struct diff *diff = &breakdown->diff;

    json_open_object(json, NULL);
    json_string(json, "id", breakdown->key);
    json_string(json, "name", breakdown->name);
    json_integer(json, "nanoseconds", unit_nanoseconds(diff->unit));
    json_integer(json, "bytes", unit_bytes(diff->unit));
    add_frames(json, diff, strings);
    add_functions(json, breakdown, strings);
    json_open_array(json, "lines");
    add_lines(json, diff->before, diff->before_column, strings);
    add_lines(json, diff->after, diff->after_column, strings);
    json_close(json);
    json_close(json);
}

/* By the rules of a run's page, which leave out a file that has changed since its side ran. */
static void add_sources(struct json *json, const struct comparison *comparison, enum side side)
{
    struct run *run = NEW(struct run);
    struct page_stacks stacks = {MOST_SOURCE_NODES};
    struct buffer unused = {0};

    for (size_t i = 0; i < comparison->breakdowns.count; i++) {
        const struct diff *diff = &comparison->breakdowns.items[i].diff;

        run->profiles[i] = side ? diff->after : diff->before;
        run->facts.started = run->profiles[i]->time ? run->profiles[i]->time : INT64_MAX;
    }
    page_add_stacks(run, &stacks, &unused);
    json_open_object(json, NULL);
    page_add_sources(run, &stacks, json);
    json_open_array(json, "paths");
    ARRAY_EACH (entry, stacks.strings.entries)
        json_string(json, NULL, *(const char *)entry->bytes == '/' ? entry->bytes : "");
    json_close(json);
    json_close(json);
    page_stacks_free(&stacks);
    buffer_free(&unused);
    free(run);
}

static const char *build_of(const struct profile *profile, size_t column)
{
    const uint32_t program = origin_program(profile, column);

    return profile_text(
        profile, program == PROFILE_NO_MAPPING ? 0 : profile->mappings.items[program].build_id);
}

static void add_data(const struct comparison *comparison, bool with_source, struct buffer *out)
{
    const struct diff *first = &comparison->breakdowns.items[0].diff;
    const char *build = build_of(first->after, first->after_column);
    struct intern_table strings = {0};
    struct json json = {out};

    json_open_object(&json, NULL);
    json_string(&json, "program", comparison->program);
    json_string(&json, "version", VIGIL_VERSION);
    json_string(&json, "old", comparison->sides[OLD_SIDE]);
    json_string(&json, "new", comparison->sides[NEW_SIDE]);
    json_string(&json, "verdict", comparison->has_limit ? verdict_word(comparison->verdict) : NULL);
    add_text(&json, "outcome", describe_outcome(comparison));
    add_text(&json, "remedy", describe_remedy(comparison));
    add_text(&json, "basis", describe_basis(comparison));
    json_string(&json, "doubt", comparison->doubt);
    json_string(&json, "noise", describe_noise(comparison));
    json_bool(&json, "knowsVariation", knows_variation(comparison));
    json_bool(&json, "isSameBuild",
              *build && strcmp(build, build_of(first->before, first->before_column)) == 0);
    add_measures(&json, comparison);
    json_open_array(&json, "breakdowns");
    ARRAY_EACH (breakdown, comparison->breakdowns)
        add_breakdown(&json, breakdown, &strings);
    json_close(&json);
    if (with_source && !origin_note(first->before, ORIGIN_NO_SOURCE, 0) &&
        !origin_note(first->after, ORIGIN_NO_SOURCE, 0)) {
        json_open_array(&json, "texts");
        add_sources(&json, comparison, OLD_SIDE);
        add_sources(&json, comparison, NEW_SIDE);
        json_close(&json);
    }
    json_open_array(&json, "strings");
    ARRAY_EACH (entry, strings.entries)
        json_string(&json, NULL, entry->bytes);
    json_close(&json);
    json_close(&json);
    intern_free(&strings);
}

void comparison_page(const struct comparison *comparison, bool with_source, struct buffer *out)
{
    const char *template = change_page_html;

    page_add_up_to_slot(&template, out);
    text_add_xml(out, comparison->program);
    page_add_up_to_slot(&template, out);
    buffer_add_text(out, change_page_style);
    page_add_up_to_slot(&template, out);
    add_data(comparison, with_source, out);
    page_add_up_to_slot(&template, out);
    buffer_add_text(out, change_page_script);
    buffer_add_text(out, template);
}
