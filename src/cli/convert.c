/* vigil convert */
#include "base/file.h"
#include "base/text/units.h"
#include "cli/files/input.h"
#include "cli/files/output.h"
#include "cli/messages.h"
#include "report/export/trace.h"

static size_t slices_argument(void)
{
    int64_t count;

    if (!parse_count(optarg, &count) || count < 1 || count > TRACE_MOST_SLICES)
        quit("--max-slices takes a number from 1 to %d, not '%s'", TRACE_MOST_SLICES, optarg);
    return (size_t)count;
}

static bool is_trace(const char *output, const char *format)
{
    return format ? strcmp(format, "trace") == 0
                  : output_suffix(output, (const char *[]){".json", NULL}) != NULL;
}

static void write_trace(const char *folder, const char *output, size_t most_slices)
{
    char *recording = xasprintf("%s/recording", folder);
    struct trace_budget budget = {most_slices};
    struct buffer trace = {0};
    struct error error;

    if (!is_folder(recording))
        quit("a trace needs a run's recording, and there is no %s; give the folder of one run or "
             "rank, or use `vigil top --json` for a profile's table",
             recording);
    if (!trace_write(recording, &budget, &trace, &error))
        quit("%s", error.text);
    write_output(output, &trace);
    if (budget.dropped)
        print_warning("the trace leaves out %s slices of up to %s; --max-slices raises the limit "
                      "of %s",
                      format_count((int64_t)budget.dropped).text,
                      format_duration(budget.longest_dropped).text,
                      format_count((int64_t)budget.limit).text);
    free(recording);
}

static const struct option_row own_options[] = {
    {'o', "output", "FILE", "where to write, or - (the default with --to)", .is_short = true},
    {'T', "to", "pprof|folded|trace",
     "the format (default: folded for .folded, .collapsed and .txt, trace for .json and .json.gz, "
     "else pprof)"},
    {'S', "max-slices", "N", "a trace keeps its N longest slices (default 500000)"},
    {0},
};

static int run_convert(int argc, char **argv)
{
    struct input_options options = {0};
    const char *output = NULL, *format = NULL;
    size_t most_slices = TRACE_DEFAULT_SLICES;
    struct input input;

    for (int code; (code = input_next_option(&convert_command, argc, argv, &options)) != -1;)
        if (code == 'S')
            most_slices = slices_argument();
        else
            *(code == 'o' ? &output : &format) = optarg;
    if (!output && !format)
        quit("convert needs an output, as in `vigil convert cpu.prof -o cpu.pprof`");
    if (!output)
        output = "-";
    if (is_trace(output, format)) {
        if (options.kind || options.type || !selection_is_everything(&options.selection))
            quit("a trace shows the whole run; leave out the options that choose from a profile");
        write_trace(profile_argument(argc, argv), output, most_slices);
        return 0;
    }

    const enum output_format to = output_format_of(output, format);

    input_read(profile_argument(argc, argv), &options, &input);
    write_profile(output, to, input.profile);
    return 0;
}

const struct command convert_command = {
    "convert",
    run_convert,
    .summary = "write a profile, or part of one, in another format",
    .usage = {"[OPTIONS] [PROFILE] -o OUT"},
    .operands = OPERANDS_FILE,
    .about = "Writes PROFILE (default: vigil-out/latest) as pprof or as folded stacks, with names "
             "for its addresses where the binaries are at hand. Or writes a run as a Chrome trace, "
             "for Perfetto.",
    .options = {{own_options}, INPUT_OPTIONS},
    .examples = {"vigil convert jeprof.1234.0.f.heap -o heap.pprof",
                 "vigil convert --to folded --type samples vigil-out/latest",
                 "vigil convert vigil-out/latest -o trace.json",
                 "vigil convert --process cc1 vigil-out/latest -o compiler.pprof"},
};
