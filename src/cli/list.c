/* vigil list: a function's source, with each line's cost beside it. */
#include "base/clock.h"
#include "base/file.h"
#include "base/map.h"
#include "base/text/escape.h"
#include "cli/files/input.h"
#include "cli/files/output.h"
#include "cli/files/symbolize.h"
#include "cli/messages.h"
#include "profile/hotspots.h"
#include "report/source.h"
#include "report/text/terminal.h"

#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

enum { USUAL_FUNCTIONS = 10, CONTEXT = 3, LONGEST_GAP = 12, COST_WIDTH = 9 };

/* A line with this share of its function's total stands out. */
#define HOT_LINE 0.1

struct listing {
    struct input input;
    ARRAY(const char *) folders;
    struct hotspots functions, lines;
    struct terminal terminal;
    struct buffer out;
    ARRAY(bool) warned; /* by file */
};

ORDER(by_file_and_line, struct hotspot,
      COMPARE(pair_key(a->file, a->line), pair_key(b->file, b->line)))

static void print_line(struct listing *listing, const struct source *source,
                       const struct hotspot *cost, int64_t function_total)
{
    const bool hot = fabs((double)cost->total) >= HOT_LINE * fabs((double)function_total);
    const char *style = !cost->total ? listing->terminal.dim : hot ? listing->terminal.bold : "";
    const int64_t values[] = {cost->self, cost->total};

    buffer_add_text(&listing->out, style);
    for (size_t i = 0; i < COUNT(values); i++)
        buffer_printf(&listing->out, " %*s", COST_WIDTH,
                      values[i] ? format_value(values[i], listing->input.unit).text : ".");
    if (cost->line)
        buffer_printf(&listing->out, " %6u  ", cost->line);
    else
        buffer_printf(&listing->out, " %6s  (no line)", "?");
    source_add_line(source, cost->line, &listing->out);
    buffer_printf(&listing->out, "%s\n", listing->terminal.reset);
}

static void print_plain_lines(struct listing *listing, const struct source *source, size_t first,
                              size_t last)
{
    for (size_t line = MAX(first, 1); line <= MIN(last, source->lines.count); line++)
        print_line(listing, source, &(struct hotspot){.line = (uint32_t)line}, 0);
}

/* Where the function begins, and the binary that it ran from, as far as they are known. */
static uint32_t find_origin(const struct profile *profile, const struct hotspot *row,
                            const char **binary)
{
    ARRAY_EACH (location, profile->locations)
        for (uint32_t i = 0; i < location->line_count; i++) {
            const struct function *function =
                &profile->functions.items[location->lines[i].function];

            if (function->name != row->name || function->file != row->file)
                continue;
            if (location->mapping != PROFILE_NO_MAPPING)
                *binary = profile_text(profile, profile->mappings.items[location->mapping].file);
            return function->start_line;
        }
    return 0;
}

static void check_age(struct listing *listing, const struct source *source, const char *binary,
                      const struct hotspot *last)
{
    const struct profile *profile = listing->input.profile;
    static const char *const doubts[] = {
        [SOURCE_AFTER_PROFILE] = "has changed since the profile was taken",
        [SOURCE_TOO_SHORT] = "is shorter than it was when the program was built",
        [SOURCE_AFTER_BUILD] = "has changed since the program was built"};
    const char *doubt = doubts[source_doubt(
        source, profile->time > 0 ? profile->time : listing->input.written_at, last->line, binary)];

    if (doubt && !*ARRAY_AT(listing->warned, last->file))
        print_warning("%s %s, so costs may be beside the wrong lines", source->path, doubt);
    *ARRAY_AT(listing->warned, last->file) |= doubt != NULL;
}

/* `rows` are one function's lines in one file, in order. */
static void print_file(struct listing *listing, const struct hotspot *rows, size_t count,
                       int64_t function_total)
{
    const char *name = profile_text(listing->input.profile, rows->file), *binary = "";
    const size_t start = find_origin(listing->input.profile, rows, &binary);
    struct source source;
    size_t done = 0; /* the last line printed */

    if (source_open(&source, name, listing->folders.items, listing->folders.count))
        check_age(listing, &source, binary, &rows[count - 1]);
    buffer_printf(&listing->out, "%s %*s %*s %6s  %s%s", listing->terminal.dim, COST_WIDTH, "self",
                  COST_WIDTH, "total", "line", listing->terminal.reset, listing->terminal.cyan);
    text_add_terminal(&listing->out, source.path ? source.path : name);
    buffer_printf(&listing->out, "%s%s\n", listing->terminal.reset,
                  source.path ? "" : " (not found here; --source DIR says where to look)");
    for (const struct hotspot *row = rows; row < rows + count; row++) {
        const size_t line = row->line;

        if (!done && start && start <= line)
            done = start - 1;
        else if (!done)
            done = MAX(line, CONTEXT + 1) - CONTEXT - 1;
        if (source.path && line > done + LONGEST_GAP) {
            print_plain_lines(listing, &source, done + 1, done + CONTEXT);
            buffer_printf(&listing->out, "%*s\n", 2 * COST_WIDTH + 9, "...");
            done = line - CONTEXT - 1;
        }
        if (line)
            print_plain_lines(listing, &source, done + 1, line - 1);
        print_line(listing, &source, row, function_total);
        done = line;
    }
    /* A brace in the first column ends a function in most styles. */
    for (size_t line = done; line && line < MIN(done + CONTEXT, source.lines.count) &&
                             *source.lines.items[line - 1] != '}';
         line++)
        print_plain_lines(listing, &source, line + 1, line + 1);
    source_close(&source);
}

static void explain_generated(struct listing *listing, const struct hotspot *function,
                              uint32_t start)
{
    buffer_add_text(&listing->out,
                    "  It is generated code, whose compiler gives names but no lines.");
    if (function->file) {
        buffer_add_text(&listing->out, " It begins at ");
        text_add_terminal(&listing->out, profile_text(listing->input.profile, function->file));
        buffer_printf(&listing->out, ":%u.", start);
    }
    buffer_add_byte(&listing->out, '\n');
}

static void print_function(struct listing *listing, const struct hotspot *function)
{
    const struct input *input = &listing->input;
    ARRAY(struct hotspot) rows = {0};
    const char *binary = "";
    const uint32_t start = find_origin(input->profile, function, &binary);
    const bool is_generated = strcmp(binary, "[anon]") == 0;

    buffer_printf(&listing->out, "\n%s", listing->terminal.bold);
    text_add_terminal(&listing->out, profile_text(input->profile, function->name));
    buffer_printf(&listing->out, "%s: total %s (%s), self %s\n", listing->terminal.reset,
                  format_value(function->total, input->unit).text,
                  format_percent((double)function->total, (double)listing->functions.total).text,
                  format_value(function->self, input->unit).text);
    ARRAY_EACH (line, listing->lines.rows)
        if (line->name == function->name && line->file && !is_generated)
            ARRAY_PUSH(rows, *line);
    ARRAY_SORT(rows, by_file_and_line);
    if (is_generated)
        explain_generated(listing, function, start);
    else if (!rows.count)
        buffer_add_text(&listing->out, "  The profile has no lines for it: build with -g, or "
                                       "install its debug package, and profile again.\n");
    for (size_t first = 0, end = 0; first < rows.count; first = end) {
        while (end < rows.count && rows.items[end].file == rows.items[first].file)
            end++;
        print_file(listing, &rows.items[first], end - first, function->total);
    }
    ARRAY_FREE(rows);
}

static void print_matches(struct listing *listing, const char *pattern, size_t most)
{
    const struct input *input = &listing->input;
    bool *meant = names_meant(input->profile, pattern);
    struct suggestion suggestion = {pattern};
    size_t count = 0;

    hotspots_find(input->profile, input->column, &listing->functions);
    hotspots_find_lines(input->profile, input->column, &listing->lines);
    hotspots_sort_by_total(input->profile, &listing->functions);
    input_describe(input, &listing->out);
    ARRAY_EACH (function, listing->functions.rows) {
        if (meant[function->name] && count++ < most)
            print_function(listing, function);
        if (!count)
            suggestion_offer(&suggestion, profile_text(input->profile, function->name));
    }
    if (!count && suggestion.best)
        quit("no function in %s matches '%s'; did you mean %s?", input->path, pattern,
             suggestion.best);
    if (!count)
        quit("no function with any %s in %s matches '%s'; `vigil top -n 0` lists them", input->type,
             input->path, pattern);
    if (count > most)
        buffer_printf(&listing->out, "\n%zu more functions match; -n 0 shows all\n", count - most);
    free(meant);
}

static const struct option_row own_options[] = {
    {'s', "source", "DIR", "look for source files here first; may be repeated"},
    {'n', "functions", "N", "how many of the matching functions (default 10; 0 shows all)",
     .is_short = true},
    {0},
};

static int run_list(int argc, char **argv)
{
    struct listing listing = {.terminal = terminal_of(STDOUT_FILENO)};
    struct input_options options = {0};
    size_t most = USUAL_FUNCTIONS;

    for (int code; (code = input_next_option(&list_command, argc, argv, &options)) != -1;) {
        if (code == 'n')
            most = rows_argument();
        else if (is_folder(optarg))
            ARRAY_PUSH(listing.folders, optarg);
        else
            quit("--source takes a folder, and %s is not one", optarg);
    }
    if (optind == argc)
        quit("list needs a function, as in `vigil list main vigil-out/latest`");

    const char *pattern = argv[optind++];

    if (optind < argc && access(argv[optind], F_OK) != 0 && strcmp(argv[optind], "-") != 0 &&
        (is_folder(pattern) || text_ends_with(pattern, ".pprof")))
        quit("list takes the function first, as in `vigil list %s %s`", argv[optind], pattern);
    input_open(profile_argument(argc, argv), &options, &listing.input);
    print_matches(&listing, pattern, most);
    write_output("-", &listing.out);
    return 0;
}

const struct command list_command = {
    "list",
    run_list,
    .summary = "show a function's source with the cost of each line",
    .usage = {"[OPTIONS] FUNCTION [PROFILE]"},
    .operands = OPERANDS_FILE,
    .about = "Shows the source of FUNCTION (a name, part of one, or a regex) with the cost of each "
             "line in PROFILE (default: vigil-out/latest). Warns if the source has changed since.",
    .options = {{own_options}, INPUT_OPTIONS},
    .examples = {"vigil list parse_line",
                 "vigil list --heap 'Table::(insert|grow)' vigil-out/latest",
                 "vigil list --source ~/src/server handle cpu.pprof"},
};
