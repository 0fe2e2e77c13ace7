/* vigil merge */
#include "profile/merge.h"

#include "cli/files/input.h"
#include "cli/files/output.h"
#include "cli/messages.h"
#include "profile/load/namesakes.h"

static const struct option_row own_options[] = {
    {'o', "output", "FILE", "where to write, or -", .is_short = true},
    {'T', "to", "pprof|folded", "the format (default: by the output's name, else pprof)"},
    {'k', "keep-ids", NULL, "keep the labels pid and tid"},
    {'d', "drop-label", "KEY", "drop this label too; may be repeated"},
    {0},
};

static int run_merge(int argc, char **argv)
{
    struct input_options options = {0};
    ARRAY(const char *) dropped = {0};
    const char *output = NULL, *format = NULL;
    bool keep_ids = false;

    for (int code; (code = input_next_option(&merge_command, argc, argv, &options)) != -1;) {
        if (code == 'o')
            output = optarg;
        else if (code == 'T')
            format = optarg;
        else if (code == 'd')
            ARRAY_PUSH(dropped, optarg);
        else
            keep_ids = true;
    }
    if (!output || optind == argc)
        quit("merge needs an output and profiles, as in `vigil merge -o all.pprof A B`");
    if (!keep_ids) {
        ARRAY_PUSH(dropped, "pid");
        ARRAY_PUSH(dropped, "tid");
    }

    const enum output_format to = output_format_of(output, format);
    struct merge merge = {dropped.items, dropped.count, .counts_runs = true};
    struct error error;
    struct input input;

    for (int i = optind; i < argc; i++) {
        input_read(argv[i], &options, &input);
        if (!merge_add(&merge, input.profile, &error))
            quit("%s: %s", input.path, error.text);
        input_close(&input);
    }
    if (!profile_sums_fit(merge.sum))
        quit("the profiles add up to over 2^62; merge fewer");
    if (merge.lost_types)
        print_warning("only the sample types that every profile has were kept");
    namesakes_unify(merge.sum);
    write_profile(output, to, merge.sum);
    return 0;
}

const struct command merge_command = {
    "merge",
    run_merge,
    .summary = "add profiles up into one",
    .usage = {"[OPTIONS] -o OUT PROFILE..."},
    .operands = OPERANDS_FILE,
    .about = "Adds up profiles of one kind. Labels are kept, but for pid and tid, which would keep "
             "every run's samples apart.",
    .options = {{own_options}, INPUT_OPTIONS},
    .examples = {"vigil merge -o all.pprof vigil-out/latest/rank-*",
                 "vigil merge --wall -o nightly.pprof runs/*"},
};
