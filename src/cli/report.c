/* vigil report. */
#include "base/file.h"
#include "cli/commands.h"
#include "cli/files/report_job.h"
#include "cli/files/report_range.h"
#include "cli/messages.h"
#include "cli/session/progress.h"
#include "cli/session/session.h"

#include <unistd.h>

static const struct option_row own_options[] = {
    {'F', "from", "T",
     "only the time after T: since the start (90, 5m), before the end (-30s), or by the clock "
     "(14:30, 2026-03-01T14:30:00)"},
    {'T', "to", "T", "only the time up to T"},
    {'o', "output", "DIR", "where a range's files go (default DIR/range-FROM-TO)",
     .is_short = true},
    {'S', "no-source", NULL, "leave source text out of report.html"},
    {'q', "quiet", NULL, "print no summary", .is_short = true},
    {0},
};

static int report(int argc, char **argv)
{
    struct outputs outputs;
    bool is_quiet = false, no_source = false;
    const char *from = NULL, *to = NULL, *chosen_folder = NULL;

    for (int code; (code = option_next(&report_command, argc, argv)) != -1;)
        if (code == 'q' || code == 'S')
            *(code == 'q' ? &is_quiet : &no_source) = true;
        else
            *(code == 'F' ? &from : code == 'T' ? &to : &chosen_folder) = optarg;
    if (argc - optind > 1)
        quit("report takes one folder, as in `vigil report vigil-out/latest`");

    const char *folder = optind < argc ? argv[optind] : "vigil-out/latest";

    if (chosen_folder && !from && !to)
        quit("-o is for a range; add --from or --to");
    if (is_job_folder(folder) && (from || to))
        quit("each rank has a clock of its own, so a range needs one rank's folder, such as "
             "%s/rank-0",
             folder);
    if (is_job_folder(folder))
        return report_job(folder, is_quiet, !no_source);

    char *recording = xasprintf("%s/recording", folder);

    if (!is_folder(recording))
        quit("there is no %s; give the folder that `vigil run` wrote, or use `vigil top` on a file",
             recording);

    const struct range range = from || to ? report_range_parse(folder, from, to) : WHOLE_RANGE;
    char *output =
        from || to ? report_range_folder(folder, chosen_folder, &range) : xstrdup(folder);

    if (!is_quiet)
        progress_begin();

    struct run *run = write_reports(
        &(struct report_request){recording, NULL, range, output, no_source}, &outputs);

    if (!run)
        return EXIT_TROUBLE;
    if (!is_quiet)
        print_summary(&outputs, output, STDOUT_FILENO);
    else if (outputs.failed)
        print_error("%s", outputs.failure.text);
    print_other_names(&outputs);

    const int status = outputs.failed ? EXIT_TROUBLE : 0;

    outputs_free(&outputs);
    run_free(run);
    free(output);
    free(recording);
    return status;
}

const struct command report_command = {
    "report",
    report,
    .summary = "make a run's files and summary again from its recording",
    .usage = {"[OPTIONS] [DIR]"},
    .operands = OPERANDS_FOLDER,
    .about = "Rebuilds every file in DIR (default vigil-out/latest) from DIR/recording, and prints "
             "the summary. It needs none of the program's files, and works after the recorder was "
             "killed and during a run. If DIR holds the rank-N folders of a job, it merges them "
             "and shows their imbalance.",
    .options = {{own_options}},
    .examples = {"vigil report", "vigil report --from -5m", "vigil report before/previous"},
};
