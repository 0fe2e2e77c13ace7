/* vigil top: the table of hotspots, their tree, or one function's callers and callees. */
#include "analysis/calls.h"
#include "base/text/escape.h"
#include "base/text/json.h"
#include "cli/files/input.h"
#include "cli/files/output.h"
#include "cli/messages.h"
#include "profile/hotspots.h"
#include "profile/regroup.h"
#include "report/text/call_tree.h"
#include "report/text/screen.h"

#include <unistd.h>

enum { USUAL_ROWS = 25, TREE_ROWS = 40, SYSTEM_ROWS = 5, SMALLEST_PART = 100, JSON_VERSION = 1 };

struct top {
    struct input input;
    const char *by, *callers_of;
    size_t rows; /* the most to show */
    const char *sort;
    bool json, tree;
    bool with_system;        /* System code is treated as any other. */
    struct profile *grouped; /* the input's own, or a regrouped one */
    bool flat;               /* rows are labels, so self and total are the same */
    struct hotspots hotspots;
    struct call_tree_options tree_options;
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

/* Whether system code makes any function's own differ from its self. */
static bool shows_own(const struct top *top)
{
    ARRAY_EACH (row, top->hotspots.rows)
        if (!top->with_system && strcmp(top->sort, "own") == 0 && row->own != row->self)
            return true;
    return false;
}

static void add_row(const struct top *top, struct table *table, const struct hotspot *row, bool own)
{
    if (!top->flat)
        add_cost(top, table, own ? row->own : row->self, top->hotspots.total);
    add_cost(top, table, row->total, top->hotspots.total);
    screen_add_hotspot(table, top->grouped,
                       own ? row : &(struct hotspot){row->name, .named_caller = row->named_caller});
    screen_add_styled_place(table, top->terminal.cyan, name_of(top, row->file), row->line);
}

static void add_system_rows(struct top *top, struct table *table)
{
    size_t shown = 0;

    hotspots_sort_by_self(top->grouped, &top->hotspots);
    ARRAY_EACH (row, top->hotspots.rows) {
        if (row->is_own || row->self - row->own <= top->hotspots.total / SMALLEST_PART ||
            shown == MIN(top->rows, SYSTEM_ROWS))
            continue;
        if (!shown++) {
            table_add_headings(table, (const char *[]){"", "", "", "", "", ""});
            table_add_headings(
                table, (const char *[]){"self", "", "total", "", "system code, counted above", ""});
        }
        add_row(top, table, row, false);
    }
}

static void print_rows(struct top *top)
{
    const bool paths = strcmp(top->by, "file") == 0, own = shows_own(top);
    const char *heading = strcmp(top->by, "line") == 0 ? "function" : top->by;
    struct table table = {&top->terminal, top->flat ? "rsnl" : paths ? "rsrspl" : "rsrsnp"};
    const size_t count = top->hotspots.rows.count;
    size_t shown = 0;

    table_add_headings(&table,
                       (const char *[]){own ? "own" : "self", "", "total", "", heading, ""} +
                           2 * top->flat);
    ARRAY_EACH (row, top->hotspots.rows)
        if (shown < top->rows && (!own || row->own || row->is_own || top->rows == SIZE_MAX)) {
            add_row(top, &table, row, own);
            shown++;
        }
    if (own)
        add_system_rows(top, &table);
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

static void print_calls(struct top *top, const struct hotspot *row, const call_list calls[2])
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

        ARRAY_EACH (call, calls[callers]) {
            const string_id *other = other_end(call, row->name, callers);

            if (!other || shown++ >= top->rows)
                continue;
            table_add(&table, top->terminal.dim, shown > 1 ? "" : callers ? "called by" : "calls");
            add_cost(top, &table, call->value, row->total);
            screen_add_hotspot(&table, top->grouped, &(struct hotspot){*other});
            table_append(&table, " (", call->inlined ? "inlined" : "", ")");
            table_append(&table, ", through ", name_of(top, call->through), "");
        }
    }
    table_finish(&table, &top->out);
}

static void add_json_calls(const struct top *top, struct json *json, string_id name,
                           const call_list calls[2], bool callers)
{
    json_open_array(json, callers ? "callers" : "callees");
    ARRAY_EACH (call, calls[callers]) {
        const string_id *other = other_end(call, name, callers);

        if (!other)
            continue;
        json_open_object(json, NULL);
        json_string(json, "name", name_of(top, *other));
        json_integer(json, "value", call->value);
        if (call->through)
            json_string(json, "through", name_of(top, call->through));
        json_close(json);
    }
    json_close(json);
}

static void print_json(struct top *top, const call_list calls[2])
{
    struct json json = {&top->out, true};

    json_open_object(&json, NULL);
    json_integer(&json, "version", JSON_VERSION);
    json_string(&json, "profile", top->input.path);
    json_string(&json, "type", top->input.type);
    json_string(&json, "unit", top->input.unit);
    json_integer(&json, "total", top->hotspots.total);
    if (top->input.idle)
        json_integer(&json, "idle_left_out", top->input.idle);
    json_string(&json, "by", top->by);
    json_open_array(&json, "rows");
    if (top->tree)
        call_tree_json(top->grouped, &top->tree_options, &json);
    for (size_t i = 0; i < MIN(top->hotspots.rows.count, top->rows); i++) {
        const struct hotspot *row = &top->hotspots.rows.items[i];

        json_open_object(&json, NULL);
        json_string(&json, "name", name_of(top, row->name));
        json_integer(&json, "self", row->self);
        if (!top->with_system)
            json_integer(&json, "own", row->own);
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
    if ((top->callers_of || top->tree) && (lines || top->flat))
        quit("%s works by function, file or module, and not by %s",
             top->tree ? "--tree" : "--callers", top->by);
    top->with_system |= top->grouped != top->input.profile;
    top->tree_options = (struct call_tree_options){top->input.column, top->rows, !top->with_system};
    if (top->tree)
        top->hotspots.total = profile_total(top->grouped, top->input.column);
    else if (top->with_system)
        (lines ? hotspots_find_lines : hotspots_find)(top->grouped, top->input.column,
                                                      &top->hotspots);
    else
        hotspots_find_own(top->grouped, top->input.column,
                          lines ? HOTSPOT_LINES : HOTSPOT_FUNCTIONS, &top->hotspots);
    if (strcmp(top->sort, "total") == 0 || top->callers_of)
        hotspots_sort_by_total(top->grouped, &top->hotspots);
    else if (strcmp(top->sort, "self") == 0)
        hotspots_sort_by_self(top->grouped, &top->hotspots);
}

/* Keeps only the rows that --callers names. `calls` is for callees, then for callers. */
static void find_calls(struct top *top, call_list calls[2])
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
    if (top->with_system)
        calls[1] = calls[0];
    else
        calls_find_own_callers(top->grouped, top->input.column, &calls[1]);
    free(meant);
}

static void print_text(struct top *top, const call_list calls[2])
{
    input_describe(&top->input, &top->out);
    if (top->tree && top->hotspots.total)
        call_tree_text(top->grouped, &top->tree_options, &top->terminal, &top->out);
    else if (!top->hotspots.rows.count)
        buffer_printf(&top->out, "%s\n", input_empty_reason(&top->input));
    else if (!top->callers_of)
        print_rows(top);
    else
        for (size_t i = 0; i < MIN(top->hotspots.rows.count, top->rows); i++)
            print_calls(top, &top->hotspots.rows.items[i], calls);
}

static const struct option_row own_options[] = {
    {'n', "rows", "N", "how many rows (default 25; 0 shows all)", .is_short = true},
    {'s', "sort", "own|self|total", "the order (default own)"},
    {'T', "tree", NULL, "callers above callees, with recursion folded"},
    {'S', "system", NULL, "treat libc, the standard library and the like as any other code"},
    {'b', "by", "WHAT",
     "function (default), line, file, module, or a label such as process, pid, thread, tid, phase "
     "or state"},
    {'c', "callers", "FUNCTION", "who calls it, and what it calls"},
    {'j', "json", NULL, "every row, with exact values"},
    {0},
};

static int run_top(int argc, char **argv)
{
    struct top top = {.by = "function", .sort = "own", .terminal = terminal_of(STDOUT_FILENO)};
    struct input_options options = {0};
    call_list calls[2] = {0};

    for (int code; (code = input_next_option(&top_command, argc, argv, &options)) != -1;) {
        if (code == 'n')
            top.rows = rows_argument();
        else if (code == 's')
            top.sort = sort_argument();
        else if (code == 'b')
            top.by = optarg;
        else if (code == 'c')
            top.callers_of = optarg;
        else if (code == 'T')
            top.tree = true;
        else if (code == 'S')
            top.with_system = true;
        else
            top.json = true;
    }
    if (top.tree && top.callers_of)
        quit("--tree and --callers are different views; --tree --focus FUNCTION shows its paths");
    if (!top.rows)
        top.rows = top.json ? SIZE_MAX : top.tree ? TREE_ROWS : USUAL_ROWS;
    input_open(profile_argument(argc, argv), &options, &top.input);
    find_rows(&top);
    if (top.callers_of)
        find_calls(&top, calls);
    (top.json ? print_json : print_text)(&top, calls);
    write_output("-", &top.out);
    return 0;
}

const struct command top_command = {
    "top",
    run_top,
    .summary = "list where a profile's time or memory goes",
    .usage = {"[OPTIONS] [PROFILE]"},
    .operands = OPERANDS_FILE,
    .about = "Lists the hottest functions of PROFILE (default: vigil-out/latest). Self is what a "
             "function spends itself, own adds the system code that it calls, and total all that "
             "it calls.",
    .options = {{own_options}, INPUT_OPTIONS},
    .examples = {"vigil top", "vigil top --tree --wall",
                 "vigil top --callers memcpy vigil-out/latest",
                 "vigil top --wall --by state --thread worker",
                 "vigil top --heap --type alloc_space --by line"},
};
