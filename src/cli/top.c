/* vigil top: the table of hotspots, or of one function's callers and callees. */
#include "base/file.h"
#include "base/text/escape.h"
#include "base/text/json.h"
#include "cli/files/input.h"
#include "cli/files/output.h"
#include "cli/messages.h"
#include "profile/calls.h"
#include "profile/hotspots.h"
#include "profile/regroup.h"
#include "report/text/table.h"

#include <unistd.h>

enum { USUAL_ROWS = 25, JSON_VERSION = 1 };

struct top {
    struct input input;
    const char *by, *callers_of;
    size_t rows; /* the most to show */
    bool by_total, json;
    struct profile *grouped; /* the input's own, or a regrouped one */
    bool flat;               /* rows are labels, so self and total are the same */
    struct hotspots hotspots;
    struct terminal terminal;
    struct buffer out;
};

static const char *name_of(const struct top *top, string_id name)
{
    return profile_text(top->grouped, name);
}

static void add_cost(const struct top *top, struct table *table, int64_t value, int64_t whole)
{
    table_add(table, value ? "" : top->terminal.dim, "%s",
              format_value(value, top->input.unit).text);
    table_add(table, top->terminal.dim, "%s", format_percent((double)value, (double)whole).text);
}

static void add_name(const struct top *top, struct table *table, string_id name, const char *note)
{
    table_add(table, is_admission(name_of(top, name)) ? top->terminal.yellow : "", "%s%s",
              name_of(top, name), note);
}

static void add_place(const struct top *top, struct table *table, const struct hotspot *row)
{
    const char *file = path_last_part(name_of(top, row->file));

    if (*file && row->line)
        table_add(table, top->terminal.cyan, "%s:%u", file, row->line);
    else
        table_add(table, top->terminal.cyan, "%s", file);
}

static void print_rows(struct top *top)
{
    const bool paths = strcmp(top->by, "file") == 0;
    const char *heading = strcmp(top->by, "line") == 0 ? "function" : top->by;
    struct table table = {&top->terminal, top->flat ? "rsnl" : paths ? "rsrspl" : "rsrsnp"};
    const size_t count = top->hotspots.rows.count, shown = MIN(count, top->rows);

    table_add_headings(&table,
                       (const char *[]){"self", "", "total", "", heading, ""} + 2 * top->flat);
    for (size_t i = 0; i < shown; i++) {
        const struct hotspot *row = &top->hotspots.rows.items[i];

        if (!top->flat)
            add_cost(top, &table, row->self, top->hotspots.total);
        add_cost(top, &table, row->total, top->hotspots.total);
        add_name(top, &table, row->name, "");
        add_place(top, &table, row);
    }
    buffer_add_byte(&top->out, '\n');
    table_finish(&table, &top->out);
    if (shown < count)
        buffer_printf(&top->out, "%s  and %s more; -n 0 shows all%s\n", top->terminal.dim,
                      format_count((int64_t)(count - shown)).text, top->terminal.reset);
}

/* The function at the other end of a call to (`callers`) or from `name`, or NULL. */
static const string_id *other_end(const struct call *call, string_id name, bool callers)
{
    if ((callers ? call->callee : call->caller) != name)
        return NULL;
    return callers ? &call->caller : &call->callee;
}

static void print_calls(struct top *top, const struct hotspot *row, const call_list *calls)
{
    struct table table = {&top->terminal, "lrsn"};

    buffer_printf(&top->out, "\n%s", top->terminal.bold);
    text_add_terminal(&top->out, name_of(top, row->name));
    buffer_printf(&top->out, "%s: total %s (%s), self %s\n", top->terminal.reset,
                  format_value(row->total, top->input.unit).text,
                  format_percent((double)row->total, (double)top->hotspots.total).text,
                  format_value(row->self, top->input.unit).text);
    for (int callers = 1; callers >= 0; callers--) {
        size_t shown = 0;

        ARRAY_EACH (call, *calls) {
            const string_id *other = other_end(call, row->name, callers);

            if (!other || shown++ >= top->rows)
                continue;
            table_add(&table, top->terminal.dim, shown > 1 ? "" : callers ? "called by" : "calls");
            add_cost(top, &table, call->value, row->total);
            add_name(top, &table, *other, call->inlined ? " (inlined)" : "");
        }
    }
    table_finish(&table, &top->out);
}

static void add_json_calls(const struct top *top, struct json *json, string_id name,
                           const call_list *calls, bool callers)
{
    json_open_array(json, callers ? "callers" : "callees");
    ARRAY_EACH (call, *calls) {
        const string_id *other = other_end(call, name, callers);

        if (!other)
            continue;
        json_open_object(json, NULL);
        json_string(json, "name", name_of(top, *other));
        json_integer(json, "value", call->value);
        json_close(json);
    }
    json_close(json);
}

static void print_json(struct top *top, const call_list *calls)
{
    struct json json = {&top->out, true};

    json_open_object(&json, NULL);
    json_integer(&json, "version", JSON_VERSION);
    json_string(&json, "profile", top->input.path);
    json_string(&json, "type", top->input.type);
    json_string(&json, "unit", top->input.unit);
    json_integer(&json, "total", top->hotspots.total);
    json_string(&json, "by", top->by);
    json_open_array(&json, "rows");
    for (size_t i = 0; i < MIN(top->hotspots.rows.count, top->rows); i++) {
        const struct hotspot *row = &top->hotspots.rows.items[i];

        json_open_object(&json, NULL);
        json_string(&json, "name", name_of(top, row->name));
        json_integer(&json, "self", row->self);
        json_integer(&json, "total", row->total);
        if (row->file) {
            json_string(&json, "file", name_of(top, row->file));
            json_integer(&json, "line", row->line);
        }
        if (top->callers_of) {
            add_json_calls(top, &json, row->name, calls, true);
            add_json_calls(top, &json, row->name, calls, false);
        }
        json_close(&json);
    }
    json_close(&json);
    json_close(&json);
}

static void find_rows(struct top *top)
{
    const bool lines = strcmp(top->by, "line") == 0;

    top->grouped = top->input.profile;
    if (strcmp(top->by, "file") == 0) {
        top->grouped = regroup_by_file(top->input.profile);
    } else if (strcmp(top->by, "module") == 0) {
        top->grouped = regroup_by_module(top->input.profile);
    } else if (!lines && strcmp(top->by, "function") != 0) {
        require_label(&top->input, top->by, "; --by also takes function, line, file and module");
        top->grouped = regroup_by_label(top->input.profile, top->by);
        top->flat = true;
    }
    if (top->callers_of && (lines || top->flat))
        quit("--callers works by function, file or module, and not by %s", top->by);
    (lines ? hotspots_find_lines : hotspots_find)(top->grouped, top->input.column, &top->hotspots);
    if (top->by_total || top->callers_of)
        hotspots_sort_by_total(top->grouped, &top->hotspots);
}

/* Keeps only the rows that --callers names. */
static void find_calls(struct top *top, call_list *calls)
{
    bool *meant = names_meant(top->grouped, top->callers_of);
    size_t kept = 0;

    ARRAY_EACH (row, top->hotspots.rows)
        if (meant[row->name])
            top->hotspots.rows.items[kept++] = *row;
    if (!kept)
        quit("no %s in %s matches '%s'; `vigil top -n 0` lists them", top->by, top->input.path,
             top->callers_of);
    top->hotspots.rows.count = kept;
    calls_find(top->grouped, top->input.column, NULL, calls);
    free(meant);
}

static void print_text(struct top *top, const call_list *calls)
{
    input_describe(&top->input, &top->out);
    if (!top->hotspots.rows.count)
        buffer_printf(&top->out, "%s\n", input_empty_reason(&top->input));
    else if (!top->callers_of)
        print_rows(top);
    else
        for (size_t i = 0; i < MIN(top->hotspots.rows.count, top->rows); i++)
            print_calls(top, &top->hotspots.rows.items[i], calls);
}

static int run_top(int argc, char **argv)
{
    static const struct option own[] = {
        {"rows", required_argument, NULL, 'n'}, {"sort", required_argument, NULL, 's'},
        {"by", required_argument, NULL, 'b'},   {"callers", required_argument, NULL, 'c'},
        {"json", no_argument, NULL, 'j'},       {0},
    };
    struct top top = {.by = "function", .terminal = terminal_of(STDOUT_FILENO)};
    struct input_options options = {0};
    call_list calls = {0};

    for (int code; (code = next_option(argc, argv, &top_command, "n:", own, &options)) != -1;) {
        if (code == 'n')
            top.rows = rows_argument();
        else if (code == 's')
            top.by_total = sort_argument();
        else if (code == 'b')
            top.by = optarg;
        else if (code == 'c')
            top.callers_of = optarg;
        else
            top.json = true;
    }
    if (!top.rows)
        top.rows = top.json ? SIZE_MAX : USUAL_ROWS;
    input_open(profile_argument(argc, argv), &options, &top.input);
    find_rows(&top);
    if (top.callers_of)
        find_calls(&top, &calls);
    (top.json ? print_json : print_text)(&top, &calls);
    write_output("-", &top.out);
    return 0;
}

const struct command top_command = {
    "top",
    "list where a profile's time or memory goes",
    "Usage: vigil top [OPTIONS] [PROFILE]\n\n"
    "Lists the hottest functions of PROFILE (default: vigil-out/latest). Self is what a function\n"
    "spends itself; total includes what it calls.\n\n"
    "  -n, --rows N        how many rows (default 25; 0 shows all)\n"
    "  --sort self|total   the order (default self)\n"
    "  --by WHAT           function (default), line, file, module, or a label such as process,\n"
    "                      pid, thread, tid, phase or state\n"
    "  --callers FUNCTION  who calls it, and what it calls\n"
    "  --json              every row, with exact values\n\n" INPUT_HELP "\nExamples:\n"
    "  vigil top\n"
    "  vigil top --callers memcpy vigil-out/latest\n"
    "  vigil top --wall --by state --thread worker\n"
    "  vigil top --heap --type alloc_space --by line\n",
    run_top,
};
