/* vigil flame */
#include "report/svg/flame.h"

#include "cli/files/input.h"
#include "cli/files/output.h"

static bool has_states(const struct profile *profile)
{
    return profile->samples.count && sample_label(profile, profile->samples.items, "state");
}

static const struct option_row own_options[] = {
    {'o', "output", "FILE", "where to write, or - (default: NAME.flame.svg in this folder)",
     .is_short = true},
    {'i', "inverted", NULL, "start from where the cost is spent, with callers below"},
    {'r', "fold-recursion", NULL, "draw calls that repeat only once"},
    {'b', "by", "LABEL",
     "split by a label such as thread or phase (default: by process, if several programs ran)"},
    {'T', "title", "TEXT", "the heading (default: the program's name)"},
    {0},
};

static int run_flame(int argc, char **argv)
{
    struct input_options options = {0};
    struct flame_options flame = {0};
    const char *output = NULL;
    struct buffer svg = {0};
    struct input input;

    for (int code; (code = input_next_option(&flame_command, argc, argv, &options)) != -1;) {
        if (code == 'o')
            output = optarg;
        else if (code == 'T')
            flame.title = optarg;
        else if (code == 'b')
            flame.group = optarg;
        else if (code == 'r')
            flame.folded = true;
        else
            flame.inverted = true;
    }
    input_open(profile_argument(argc, argv), &options, &input);
    if (flame.group)
        require_label(&input, flame.group, "");
    flame.title = flame.title ? flame.title : input_title(&input);
    flame.column = input.column;
    flame.by_state = profile_find_column(input.profile, "wall") >= 0 && has_states(input.profile);
    flame.empty_reason = input_empty_reason(&input);
    flame_graph(input.profile, &flame, &svg);
    write_picture(output, &input, "flame.svg", &svg);
    return 0;
}

const struct command flame_command = {
    "flame",
    run_flame,
    .summary = "draw a flame graph",
    .usage = {"[OPTIONS] [PROFILE] [-o OUT.svg]"},
    .operands = OPERANDS_FILE,
    .about = "Draws PROFILE (default: vigil-out/latest) as a flame graph. In a browser, click a "
             "frame to zoom, press / to search and Esc to reset.",
    .options = {{own_options}, INPUT_OPTIONS},
    .examples =
        {"vigil flame --wall --thread worker -o worker.svg",
         "vigil flame --inverted --heap --type alloc_space vigil-out/latest -o allocations.svg",
         "vigil flame stacks.folded"},
};
