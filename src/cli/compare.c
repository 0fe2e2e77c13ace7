/* vigil compare: runs two commands in turn until it is clear whether, and where, they differ. */
#include "analysis/compare/trial.h"
#include "base/clock.h"
#include "cli/commands.h"
#include "cli/compare/kept_runs.h"
#include "cli/compare/presenting.h"
#include "cli/compare/runner.h"
#include "cli/files/output.h"
#include "cli/messages.h"
#include "cli/session/user_preload.h"
#include "report/compare/forms.h"
#include "report/compare/wording.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define USUAL_TIME (300 * SECOND)

enum { FEWEST_PAIRS = 2, MOST_PAIRS_ASKED = 1000 };

struct contest {
    const char *commands[SIDES], *prepare;
    const char *output, *page; /* NULL for the defaults */
    int64_t pairs;             /* 0 unless fixed */
    int64_t time_limit;
    enum form form;
    struct run_options recording;

    struct run_folder folder;
    struct trial trial;
};

static const char *const side_names[] = {"old", "new"};

static void show_progress(const struct contest *contest, bool is_over)
{
    const struct comparison *comparison = &contest->trial.comparison;
    const struct measure *measure = &comparison->measures.items[comparison->judged];
    const struct terminal terminal = terminal_of(STDERR_FILENO);
    const size_t pairs = comparison->runs[OLD_SIDE];
    struct buffer line = {0};

    if (contest->recording.is_quiet)
        return;
    buffer_printf(&line, "vigil: pair %zu of %s%lld", pairs + 1, contest->pairs ? "" : "up to ",
                  (long long)(contest->pairs ? contest->pairs : MOST_PAIRS));
    if (pairs >= FEWEST_PAIRS)
        buffer_printf(&line, "; so far, %s %s", measure->name,
                      format_change(tally_interval(&measure->tally, WHOLE_ERROR).change).text);
    if (terminal.interactive)
        fprintf(stderr, "\r%.*s\033[K", is_over ? 0 : (int)terminal.width - 1, buffer_text(&line));
    else if (!is_over && pairs % 10 == 0) /* A log needs only a sign of life. */
        fprintf(stderr, "%s\n", buffer_text(&line));
    buffer_free(&line);
}

/* A signal to Vigil ends the command too, and that is no fault of the command's. */
static void explain_failure(const struct contest *contest, const char *which, const char *command,
                            const struct error *error)
{
    char *masked = masked_command(command);

    show_progress(contest, true);
    if (!runner_interruption()) {
        runner_print_complaints();
        print_error("the %s command %s: %s", which, error->text, masked);
    }
    free(masked);
}

static bool prepare(const struct contest *contest)
{
    struct error error;

    if (contest->prepare && !runner_interruption() && !runner_run(contest->prepare, &error)) {
        explain_failure(contest, "--prepare", contest->prepare, &error);
        return false;
    }
    return !runner_interruption();
}

static bool warm_up(const struct contest *contest)
{
    struct error error;

    show_progress(contest, false);
    for (enum side side = 0; side < SIDES; side++) {
        if (!prepare(contest))
            return false;
        if (!runner_run(contest->commands[side], &error)) {
            explain_failure(contest, side_names[side], contest->commands[side], &error);
            return false;
        }
    }
    return true;
}

static struct run *run_side(const struct contest *contest, enum side side, size_t pair)
{
    if (!prepare(contest))
        return NULL;

    char *folder = kept_run_create(&contest->folder, side, pair);
    struct error error;
    struct run *run = runner_record(contest->commands[side], &contest->recording, folder, &error);

    if (!run) {
        error_set(&error, "%s in %s", error.text, folder);
        explain_failure(contest, side_names[side], contest->commands[side], &error);
    }
    free(folder);
    return run;
}

static bool run_pair(struct contest *contest, enum side first)
{
    const size_t pair = contest->trial.comparison.runs[OLD_SIDE];
    struct run *runs[SIDES] = {0};

    runs[first] = run_side(contest, first, pair);
    runs[!first] = runs[first] ? run_side(contest, !first, pair) : NULL;

    /* A command may answer the signal by exiting early, with 0. */
    const bool is_interrupted = runner_interruption(), is_whole = runs[!first] && !is_interrupted;

    if (is_whole)
        trial_add_pair(&contest->trial, runs);
    for (enum side side = 0; side < SIDES; side++) {
        run_free(runs[side]);
        if (is_interrupted)
            kept_run_remove(&contest->folder, side, pair);
    }
    return is_whole;
}

static void require_judged(const struct contest *contest)
{
    const struct comparison *comparison = &contest->trial.comparison;
    const struct measure *measure = &comparison->measures.items[comparison->judged];

    if (comparison->has_limit && measure->missing) {
        show_progress(contest, true);
        quit("cannot judge %s: Vigil %s", measure->name, measure->missing);
    }
}

/* Of every two pairs, each side goes first in one. False if a command failed. */
static bool run_pairs(struct contest *contest, int64_t began)
{
    struct comparison *comparison = &contest->trial.comparison;
    const int64_t warmed = clock_now();
    enum side first = OLD_SIDE;

    comparison->error = contest->pairs ? WHOLE_ERROR : last_error();
    for (int64_t pairs = 1;; pairs++) {
        first = pairs % 2 ? hash_mix((uint64_t)clock_now()) % SIDES : !first;
        if (!run_pair(contest, first)) {
            comparison->stop = STOP_INTERRUPTED;
            return runner_interruption() && pairs > FEWEST_PAIRS;
        }
        require_judged(contest);

        const int64_t now = clock_now(), next_ends = now + (now - warmed) / pairs;

        if (pairs == contest->pairs)
            comparison->stop = STOP_AS_ASKED;
        else if (!contest->pairs && trial_is_clear(&contest->trial))
            comparison->stop = STOP_WHEN_CLEAR;
        else if (!contest->pairs && pairs == MOST_PAIRS)
            comparison->stop = STOP_AT_MOST_PAIRS;
        else if (pairs >= FEWEST_PAIRS && next_ends - began > contest->time_limit)
            comparison->stop = STOP_AT_TIME;
        else
            show_progress(contest, false);
        if (comparison->stop != STOP_NOT_YET)
            return true;
    }
}

static void report(struct contest *contest)
{
    const struct comparison *comparison = &contest->trial.comparison;
    struct buffer content = {0};
    struct error error;

    show_progress(contest, true);
    if (!trial_conclude(&contest->trial, &error))
        quit("cannot compare the runs: %s", error.text);
    print_comparison(comparison, contest->form, SIZE_MAX);
    comparison_json(comparison, SIZE_MAX, &content);
    kept_report_write(&contest->folder, "change.json", &content);
    comparison_markdown(comparison, SIZE_MAX, &content);
    kept_report_write(&contest->folder, "change.md", &content);
    draw_change(comparison, &content);
    kept_report_write(&contest->folder, "change.svg", &content);
    comparison_page(comparison, true, &content);
    kept_report_write(&contest->folder, "change.html", &content);
    if (contest->page) {
        comparison_page(comparison, true, &content);
        write_output(contest->page, &content);
    }
}

static const struct option_row own_options[] = {
    {'f', "fail-over", "PERCENT", "exit 1 if the judged amount grew by more than this"},
    {'J', "judge", "cpu|elapsed|peak|allocations", "what --fail-over judges (default cpu)"},
    {'r', "runs", "N", "exactly N pairs (default: until the answer is clear, up to 50)"},
    {'T', "max-time", "TIME", "begin no pair that would end later (default 5m; none with --runs)"},
    {'p', "prepare", "COMMAND", "run this before each run, unmeasured"},
    {'j', "json", NULL, "the result for programs"},
    {'m', "markdown", NULL, "the result for a pull request"},
    {'o', "output", "DIR", "where the runs and change.html go (default vigil-out/compare-TIME)",
     .is_short = true},
    {'q', "quiet", NULL, "show no progress", .is_short = true},
    {0},
};

static void take_option(struct contest *contest, int code)
{
    struct comparison *comparison = &contest->trial.comparison;

    if (code == 'r' && (!parse_count(optarg, &contest->pairs) || contest->pairs < FEWEST_PAIRS ||
                        contest->pairs > MOST_PAIRS_ASKED))
        quit("--runs takes a number of pairs from 2 to 1000, and not '%s'", optarg);
    if (code == 'T' && (!parse_duration(optarg, &contest->time_limit) || !contest->time_limit))
        quit("--max-time takes a time such as 90s or 20m, and not '%s'", optarg);
    if (code == 'J' && (comparison->judged = trial_measure_named(optarg)) == TRIAL_MEASURES)
        quit("--judge takes cpu, elapsed, peak or allocations, and not '%s'", optarg);
    if ((code == 'q' || code >= FIRST_RUN_OPTION) && !run_options_take(&contest->recording, code))
        exit(EXIT_TROUBLE);
    if (code == 'f')
        take_limit(comparison, optarg);
    if (code == 'j' || code == 'm')
        take_form(&contest->form, code == 'j' ? FORM_JSON : FORM_MARKDOWN);
    if (code == 'p')
        contest->prepare = optarg;
    if (code == 'o' && !*optarg)
        quit("-o takes a folder");
    if (code == 'o')
        *(is_page_name(optarg) ? &contest->page : &contest->output) = optarg;
}

static void read_arguments(int argc, char **argv, struct contest *contest)
{
    run_options_begin(&contest->recording);
    for (int code; (code = option_next(&compare_command, argc, argv)) != -1;)
        take_option(contest, code);
    if (argc - optind != SIDES || !*argv[optind] || !*argv[optind + 1])
        quit("compare takes two commands, each in quotes, as in `vigil compare './old input' "
             "'./new input'`");
    memcpy((void *)contest->commands, (void *)(argv + optind), sizeof contest->commands);
    if (!run_options_end(&contest->recording))
        exit(EXIT_TROUBLE);
    if (!contest->time_limit)
        contest->time_limit = contest->pairs ? INT64_MAX : USUAL_TIME;
}

static int run_compare(int argc, char **argv)
{
    struct contest contest = {.trial.comparison.judged = TRIAL_CPU};
    struct comparison *comparison = &contest.trial.comparison;
    const int64_t began = clock_now();
    struct error error;
    int status = EXIT_TROUBLE;

    restart_without_preload(argv);
    read_arguments(argc, argv, &contest);
    if (!run_folder_open(&contest.folder, contest.output, "compare", &error))
        quit("%s", error.text);
    comparison->folder = contest.folder.path;
    for (enum side side = 0; side < SIDES; side++)
        comparison->sides[side] = masked_command(contest.commands[side]);
    trial_begin(&contest.trial);
    runner_catch_signals();

    const bool has_begun = warm_up(&contest);

    (has_begun ? kept_runs_set_aside : run_folder_undo)(&contest.folder);
    if (has_begun && run_pairs(&contest, began)) {
        report(&contest);
        status = exit_status_of(comparison);
    }
    trial_free(&contest.trial);
    run_folder_close(&contest.folder);
    if (runner_interruption()) {
        signal(runner_interruption(), SIG_DFL);
        raise(runner_interruption());
    }
    return status;
}

const struct command compare_command = {
    "compare",
    run_compare,
    .summary = "run two commands in turn, and say whether and where they differ",
    .usage = {"[OPTIONS] 'OLD COMMAND' 'NEW COMMAND'"},
    .about = "Runs the two by sh -c, in pairs of random order after a warm-up, until the answer is "
             "clear. Reports the change in elapsed time, CPU time, peak heap and allocations, each "
             "with a 95% interval, and the functions and waits that explain it. The commands' "
             "output is discarded.",
    .options = {{own_options},
                {run_option_rows, "These are as for `vigil run`:",
                 .only = "hz heap-rate engine wait no-agent no-source"}},
    .notes = "Exits 0 within the limit, 1 over it, 3 if it cannot tell, or 2 for an error, such as "
             "a command that failed.",
    .examples =
        {"vigil compare './old input' './new input'",
         "vigil compare --fail-over 10% --markdown 'base/build/bench' 'build/bench'",
         "vigil compare --judge elapsed --fail-over 5% --prepare 'make clean' 'make' 'make -j4'"},
};
