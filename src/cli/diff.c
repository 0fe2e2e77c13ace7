/* vigil diff: the table of changes, their flame graph, and the gate for CI. */
#include "profile/diff.h"

#include "analysis/compare/comparable.h"
#include "base/file.h"
#include "base/text/json.h"
#include "cli/files/input.h"
#include "cli/files/output.h"
#include "cli/messages.h"
#include "profile/load/run.h"
#include "profile/origin.h"
#include "report/svg/flame.h"
#include "report/text/table.h"

#include <math.h>
#include <unistd.h>

enum { USUAL_ROWS = 25, JSON_VERSION = 1, EXIT_REGRESSED = 1 };

struct comparison {
    struct input old, new;
    struct diff diff;
    size_t rows; /* the most to show */
    bool by_total, json;
    const char *picture, *limit_text; /* NULL if not asked for */
    double limit;
    struct terminal terminal;
    struct buffer out;
};

static const char *style_of(const struct comparison *c, const struct change *change)
{
    if (!change_is_real(change))
        return c->terminal.dim;
    return change->after > change->before ? c->terminal.red : c->terminal.green;
}

static void add_change(const struct comparison *c, struct table *table, const struct change *change)
{
    const int64_t growth = change->after - change->before;
    const char *style = style_of(c, change);

    table_add(table, "", "%s", format_value(change->before, c->diff.unit).text);
    table_add(table, "", "%s", format_value(change->after, c->diff.unit).text);
    table_add(table, style, "%s%s", growth > 0 ? "+" : "", format_value(growth, c->diff.unit).text);
    table_add(table, style, "%s", growth && !change_is_real(change) ? "~" : "");
}

static void print_total(struct comparison *c)
{
    const struct change *total = &c->diff.total;
    const int64_t growth = total->after - total->before;
    const char *sign = growth > 0 ? "+" : growth < 0 ? "-" : "";

    buffer_printf(&c->out, "Change: %s%s%s", style_of(c, total), sign,
                  format_value(llabs(growth), c->diff.unit).text);
    if (total->before)
        buffer_printf(&c->out, " (%s%s)", sign,
                      format_percent(fabs((double)growth), fabs((double)total->before)).text);
    buffer_printf(&c->out, "%s%s\n", c->terminal.reset,
                  growth && !change_is_real(total) ? ", within sampling noise" : "");
}

static void print_rows(struct comparison *c)
{
    struct table table = {&c->terminal, "rrrsrrrsn"};
    size_t changed = 0;
    bool noise = false;

    table_add_headings(&table, (const char *[]){"old self", "new self", "change", "", "old total",
                                                "new total", "change", "", "function"});
    ARRAY_EACH (row, c->diff.rows) {
        const bool self = row->self.before != row->self.after;
        const bool total = row->total.before != row->total.after;

        if ((!self && !total) || changed++ >= c->rows)
            continue;
        add_change(c, &table, &row->self);
        add_change(c, &table, &row->total);
        table_add(&table, "", "%s", row->name);
        noise |= (self && !change_is_real(&row->self)) || (total && !change_is_real(&row->total));
    }
    if (!changed)
        table.cells.count = 0;
    buffer_add_text(&c->out, changed ? "\n" : "No function differs.\n");
    table_finish(&table, &c->out);
    if (changed > c->rows)
        buffer_printf(&c->out, "%s  and %s more; -n 0 shows all%s\n", c->terminal.dim,
                      format_count((int64_t)(changed - c->rows)).text, c->terminal.reset);
    if (noise)
        buffer_printf(&c->out, "%s  ~ within sampling noise%s\n", c->terminal.dim,
                      c->terminal.reset);
}

static void print_text(struct comparison *c, bool regressed)
{
    buffer_add_text(&c->out, "Old: ");
    input_describe(&c->old, &c->out);
    buffer_add_text(&c->out, "New: ");
    input_describe(&c->new, &c->out);
    print_total(c);
    print_rows(c);
    if (c->limit_text)
        buffer_printf(&c->out, "\n%s%s%s: the total %s by more than %g%%%s\n",
                      regressed ? c->terminal.red : c->terminal.green, regressed ? "FAIL" : "OK",
                      c->terminal.reset, regressed ? "grew" : "did not grow", 100 * c->limit,
                      regressed ? "" : " beyond noise");
}

static void add_json_change(struct json *json, const char *key, const struct change *change)
{
    json_open_object(json, key);
    json_integer(json, "before", change->before);
    json_integer(json, "after", change->after);
    json_integer(json, "change", change->after - change->before);
    json_number(json, "noise", round(change->noise));
    json_bool(json, "real", change_is_real(change));
    json_close(json);
}

static void print_json(struct comparison *c, bool regressed)
{
    struct json json = {&c->out, true};

    json_open_object(&json, NULL);
    json_integer(&json, "version", JSON_VERSION);
    json_string(&json, "type", c->new.type);
    json_string(&json, "unit", c->diff.unit);
    add_json_change(&json, "total", &c->diff.total);
    if (c->limit_text)
        json_bool(&json, "regressed", regressed);
    json_open_array(&json, "rows");
    for (size_t i = 0; i < MIN(c->diff.rows.count, c->rows); i++) {
        json_open_object(&json, NULL);
        json_string(&json, "name", c->diff.rows.items[i].name);
        add_json_change(&json, "self", &c->diff.rows.items[i].self);
        add_json_change(&json, "total", &c->diff.rows.items[i].total);
        json_close(&json);
    }
    json_close(&json);
    json_close(&json);
}

static void draw(const struct comparison *c)
{
    char *title = xasprintf("%s, before and after", input_title(&c->new));
    struct buffer svg = {0};

    flame_graph(c->diff.after, &(struct flame_options){title, c->new.column, .diff = &c->diff},
                &svg);
    write_picture(c->picture, &c->new, "", &svg);
    free(title);
}

/* The profiles of Vigil 0.1 do not say how their run ended, but the recording beside them does. */
static void recover_origin(struct input *input)
{
    char *path =
        xasprintf("%.*srecording", (int)(path_last_part(input->path) - input->path), input->path);
    struct run *run =
        !origin_is_known(input->profile) && is_folder(path) ? run_load(path, NULL, NULL) : NULL;

    for (size_t kind = 0; run && kind < RUN_PROFILE_LIMIT; kind++) {
        const struct profile *twin = run->profiles[kind];

        if (twin && twin->time == input->profile->time &&
            twin->duration == input->profile->duration &&
            profile_find_column(twin, input->type) >= 0)
            origin_copy_notes(input->profile, twin);
    }
    if (run)
        run_free(run);
    free(path);
}

static struct diff_side side_of(const struct input *input)
{
    return (struct diff_side){input->profile, input->column, input->whole, input->had_samples};
}

static void compare(struct comparison *c, const struct selection *selection)
{
    const struct input *old = &c->old, *new = &c->new;
    const struct diff_side sides[2] = {side_of(old), side_of(new)};
    struct error error;

    if (strcmp(old->type, new->type) != 0)
        quit("%s measures %s and %s measures %s; compare one kind, which --heap or the like "
             "chooses in a folder, and --type in a file",
             old->path, old->type, new->path, new->type);
    if (!diff_profiles(&sides[0], &sides[1], &c->diff, &error))
        quit("cannot compare %s with %s: %s", old->path, new->path, error.text);
    diff_sort(&c->diff, c->by_total);
    recover_origin(&c->old);
    recover_origin(&c->new);
    if (runs_are_comparable(sides, (const char *[]){old->path, new->path}, &error) &&
        selections_are_comparable(sides, &c->diff, selection, &error))
        return;
    if (c->limit_text)
        quit("cannot compare: %s", error.text);
    print_warning("%s", error.text);
}

static void read_arguments(int argc, char **argv, struct comparison *c,
                           struct input_options *options)
{
    static const struct option own[] = {
        {"rows", required_argument, NULL, 'n'},   {"sort", required_argument, NULL, 's'},
        {"output", required_argument, NULL, 'o'}, {"fail-over", required_argument, NULL, 'f'},
        {"json", no_argument, NULL, 'j'},         {0},
    };

    for (int code; (code = next_option(argc, argv, &diff_command, "n:o:", own, options)) != -1;) {
        if (code == 'n')
            c->rows = rows_argument();
        else if (code == 's')
            c->by_total = sort_argument();
        else if (code == 'o')
            c->picture = optarg;
        else if (code == 'j')
            c->json = true;
        else
            c->limit_text = optarg;
    }
    if (c->limit_text && !parse_percent(c->limit_text, &c->limit))
        quit("--fail-over takes a percentage such as 10%%, and not '%s'", c->limit_text);
    if (c->limit_text && !strchr(c->limit_text, '%') && c->limit > 0 && c->limit < 0.01)
        quit("--fail-over %s is ambiguous; write %s%% or %g%%", c->limit_text, c->limit_text,
             1e4 * c->limit);
    if (argc - optind != 2)
        quit("diff takes two profiles, as in `vigil diff OLD NEW`");
    if (!c->rows)
        c->rows = c->json ? SIZE_MAX : USUAL_ROWS;
}

static int run_diff(int argc, char **argv)
{
    struct comparison c = {.terminal = terminal_of(STDOUT_FILENO)};
    struct input_options options = {0};

    read_arguments(argc, argv, &c, &options);
    input_open(argv[optind], &options, &c.old);
    input_open(argv[optind + 1], &options, &c.new);
    compare(&c, &options.selection);

    const bool regressed = c.limit_text && change_exceeds(&c.diff.total, c.limit);

    if (c.picture)
        draw(&c);
    if (!c.picture || strcmp(c.picture, "-") != 0)
        (c.json ? print_json : print_text)(&c, regressed);
    write_output("-", &c.out);
    return regressed ? EXIT_REGRESSED : 0;
}

const struct command diff_command = {
    "diff",
    "compare two profiles, or fail a build that got slower",
    "Usage: vigil diff [OPTIONS] OLD NEW\n\n"
    "Compares two PROFILEs function by function, by name, so the program may have been rebuilt or\n"
    "renamed. Changes that sampling alone could give are marked ~.\n\n"
    "  --fail-over PERCENT exit 1 if the total grew by more than this, and by more than noise\n"
    "  -o, --output FILE   also draw the change as a flame graph\n"
    "  -n, --rows N        how many rows (default 25; 0 shows all)\n"
    "  --sort self|total   which change gives the order (default self)\n"
    "  --json              every row, with exact values\n\n" INPUT_HELP
    "\nExits 0, 1 for a regression, or 2 for an error or for runs that cannot be "
    "compared.\n\nExamples:\n"
    "  vigil diff before after -o change.svg\n"
    "  vigil diff --fail-over 10% main/cpu.pprof vigil-out/latest\n"
    "  vigil diff --fail-over 5% --peak --focus load_index before after\n",
    run_diff,
};
