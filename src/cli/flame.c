/* vigil flame */
#include "report/svg/flame.h"

#include "cli/files/input.h"
#include "cli/files/output.h"

static bool has_states(const struct profile *profile)
{
    return profile->samples.count && sample_label(profile, profile->samples.items, "state");
}

static int run_flame(int argc, char **argv)
{
    static const struct option own[] = {
        {"output", required_argument, NULL, 'o'}, {"title", required_argument, NULL, 'T'},
        {"inverted", no_argument, NULL, 'i'},     {"fold-recursion", no_argument, NULL, 'r'},
        {"by", required_argument, NULL, 'b'},     {0}};
    struct input_options options = {0};
    struct flame_options flame = {0};
    const char *output = NULL;
    struct buffer svg = {0};
    struct input input;

    for (int code; (code = next_option(argc, argv, &flame_command, "o:", own, &options)) != -1;) {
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
    "draw a flame graph",
    "Usage: vigil flame [OPTIONS] [PROFILE] [-o OUT.svg]\n\n"
    "Draws PROFILE (default: vigil-out/latest) as a flame graph. In a browser, click a frame to\n"
    "zoom, press / to search and Esc to reset.\n\n"
    "  -o, --output FILE   where to write, or - (default: NAME.flame.svg in this folder)\n"
    "  --inverted          start from where the cost is spent, with callers below\n"
    "  --fold-recursion    draw calls that repeat only once\n"
    "  --by LABEL          split by a label such as thread or phase (default: by process, if\n"
    "                      several programs ran)\n"
    "  --title TEXT        the heading (default: the program's name)\n\n" INPUT_HELP "\nExamples:\n"
    "  vigil flame --wall --thread worker -o worker.svg\n"
    "  vigil flame --inverted --heap --type alloc_space vigil-out/latest -o allocations.svg\n"
    "  vigil flame stacks.folded\n",
    run_flame,
};
