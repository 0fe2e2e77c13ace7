/* vigil graph */
#include "base/clock.h"
#include "cli/files/input.h"
#include "cli/files/output.h"
#include "cli/messages.h"
#include "report/svg/call_graph.h"

enum { MOST_NODES = 1000 };

#define TIME_LIMIT (60 * SECOND)

static const struct option_row own_options[] = {
    {'o', "output", "FILE", "where to write, or - (default: NAME.pprof.svg in this folder)",
     .is_short = true},
    {'n', "nodes", "N", "how many functions (default 40; at most 1000)", .is_short = true},
    {'T', "title", "TEXT", "the heading (default: the program's name)"},
    {0},
};

static int run_graph(int argc, char **argv)
{
    struct call_graph_options graph = {0};
    struct input_options options = {0};
    const char *output = NULL;
    struct buffer content = {0};
    struct input input;
    struct error error;

    for (int code; (code = input_next_option(&graph_command, argc, argv, &options)) != -1;) {
        if (code == 'o')
            output = optarg;
        else if (code == 'T')
            graph.title = optarg;
        else if ((graph.max_nodes = rows_argument()) > MOST_NODES)
            quit("--nodes takes 1 to %d; --focus narrows a large graph", MOST_NODES);
    }
    input_open(profile_argument(argc, argv), &options, &input);
    graph.title = graph.title ? graph.title : input_title(&input);
    graph.column = input.column;
    graph.empty_reason = input_empty_reason(&input);
    if (output && output_suffix(output, (const char *[]){".dot", ".gv", NULL})) {
        call_graph_dot(input.profile, &graph, &content);
        write_output(output, &content);
        return 0;
    }

    struct call_graphs *batch = call_graphs_new();

    call_graphs_add(batch, input.profile, &graph);
    call_graphs_start(batch, TIME_LIMIT);
    if (!call_graphs_take(batch, &content, &error))
        quit("%s", error.text);
    call_graphs_free(batch);
    write_picture(output, &input, "pprof.svg", &content);
    return 0;
}

const struct command graph_command = {
    "graph",
    run_graph,
    .summary = "draw a call graph",
    .usage = {"[OPTIONS] [PROFILE] [-o OUT.svg]"},
    .operands = OPERANDS_FILE,
    .about =
        "Draws who calls whom in PROFILE (default: vigil-out/latest), keeping the functions where "
        "cost is spent, splits or joins. Needs Graphviz, unless the output is a .dot file.",
    .options = {{own_options}, INPUT_OPTIONS},
    .examples = {"vigil graph --focus parse -o parse.svg",
                 "vigil graph --heap --type inuse_objects vigil-out/latest -o objects.svg"},
};
