/* vigil convert */
#include "cli/input.h"
#include "cli/messages.h"
#include "cli/output.h"

static int run_convert(int argc, char **argv)
{
    static const struct option own[] = {
        {"output", required_argument, NULL, 'o'}, {"to", required_argument, NULL, 'T'}, {0}};
    struct input_options options = {0};
    const char *output = NULL, *format = NULL;
    struct input input;

    for (int code; (code = next_option(argc, argv, &convert_command, "o:", own, &options)) != -1;)
        *(code == 'o' ? &output : &format) = optarg;
    if (!output && !format)
        quit("convert needs an output, as in `vigil convert cpu.prof -o cpu.pprof`");
    if (!output)
        output = "-";

    const enum output_format to = output_format_of(output, format);

    input_read(profile_argument(argc, argv), &options, &input);
    write_profile(output, to, input.profile);
    return 0;
}

const struct command convert_command = {
    "convert",
    "write a profile, or part of one, in another format",
    "Usage: vigil convert [OPTIONS] [PROFILE] -o OUT\n\n"
    "Writes PROFILE (default: vigil-out/latest) as pprof or as folded stacks, with names for its\n"
    "addresses where the binaries are at hand.\n\n"
    "  -o, --output FILE   where to write, or - (the default with --to)\n"
    "  --to pprof|folded   the format (default: folded for .folded, .collapsed and .txt, else\n"
    "                      pprof)\n\n" INPUT_HELP "\nExamples:\n"
    "  vigil convert jeprof.1234.0.f.heap -o heap.pprof\n"
    "  vigil convert --to folded --type samples vigil-out/latest\n"
    "  vigil convert --process cc1 vigil-out/latest -o compiler.pprof\n",
    run_convert,
};
