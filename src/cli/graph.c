/* vigil graph */
#include "base/clock.h"
#include "cli/files/input.h"
#include "cli/files/output.h"
#include "cli/messages.h"
#include "report/svg/call_graph.h"

enum { MOST_NODES = 1000 };

#define TIME_LIMIT (60 * SECOND)

static int run_graph(int argc, char **argv)
{
    static const struct option own[] = {{"output", required_argument, NULL, 'o'},
                                        {"title", required_argument, NULL, 'T'},
                                        {"nodes", required_argument, NULL, 'n'},
                                        {0}};
    struct call_graph_options graph = {.time_limit = TIME_LIMIT};
    struct input_options options = {0};
    const char *output = NULL;
    struct buffer content = {0};
    struct input input;
    struct error error;

    for (int code; (code = next_option(argc, argv, &graph_command, "o:n:", own, &options)) != -1;) {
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
    if (!call_graph_finish(call_graph_start(input.profile, &graph), &content, &error))
        quit("%s", error.text);
    write_picture(output, &input, "pprof.svg", &content);
    return 0;
}

const struct command graph_command = {
    "graph",
    "draw a call graph",
    "Usage: vigil graph [OPTIONS] [PROFILE] [-o OUT.svg]\n\n"
    "Draws who calls whom in PROFILE (default: vigil-out/latest), keeping the functions where\n"
    "cost is spent, splits or joins. Needs Graphviz, unless the output is a .dot file.\n\n"
    "  -o, --output FILE   where to write, or - (default: NAME.pprof.svg in this folder)\n"
    "  -n, --nodes N       how many functions (default 40; at most 1000)\n"
    "  --title TEXT        the heading (default: the program's name)\n\n" INPUT_HELP "\nExamples:\n"
    "  vigil graph --focus parse -o parse.svg\n"
    "  vigil graph --heap --type inuse_objects vigil-out/latest -o objects.svg\n",
    run_graph,
};
