/* vigil merge */
#include "profile/merge.h"

#include "cli/files/input.h"
#include "cli/files/output.h"
#include "cli/messages.h"

static int run_merge(int argc, char **argv)
{
    static const struct option own[] = {{"output", required_argument, NULL, 'o'},
                                        {"to", required_argument, NULL, 'T'},
                                        {"drop-label", required_argument, NULL, 'd'},
                                        {"keep-ids", no_argument, NULL, 'k'},
                                        {0}};
    struct input_options options = {0};
    ARRAY(const char *) dropped = {0};
    const char *output = NULL, *format = NULL;
    bool keep_ids = false;

    for (int code; (code = next_option(argc, argv, &merge_command, "o:", own, &options)) != -1;) {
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
    write_profile(output, to, merge.sum);
    return 0;
}

const struct command merge_command = {
    "merge",
    "add profiles up into one",
    "Usage: vigil merge [OPTIONS] -o OUT PROFILE...\n\n"
    "Adds up profiles of one kind. Labels are kept, but for pid and tid, which would keep every\n"
    "run's samples apart.\n\n"
    "  -o, --output FILE   where to write, or -\n"
    "  --to pprof|folded   the format (default: by the output's name, else pprof)\n"
    "  --keep-ids          keep the labels pid and tid\n"
    "  --drop-label KEY    drop this label too; may be repeated\n\n" INPUT_HELP "\nExamples:\n"
    "  vigil merge -o all.pprof vigil-out/latest/rank-*\n"
    "  vigil merge --wall -o nightly.pprof runs/*\n",
    run_merge,
};
