#include "cli/files/input.h"

#include "base/file.h"
#include "cli/messages.h"

#define LATEST_RUN "vigil-out/latest"

enum { EVENT = 128, FOCUS, IGNORE, PROCESS, THREAD, PHASE, LABEL, IDLE, BINARY, FIRST_KIND };

static const char *help_of_kind(enum run_profile kind)
{
    return is_event_kind(kind) ? NULL : profile_kinds[kind].title;
}

const char input_options_intro[] =
    "PROFILE is a run's folder, a file (pprof, perf, gperftools, jemalloc or folded stacks), or - "
    "for "
    "standard input. These options choose from it (default: CPU time, else the first there is):";

const struct option_row input_option_rows[] = {
    {FIRST_KIND, .help_of_kind = help_of_kind},
    {EVENT, "event", "NAME", "an event that the run counted"},
    {'t', "type", "TYPE", "the sample type, such as samples or alloc_space", .is_short = true},
    {FOCUS, "focus", "PATTERN", "only stacks with a function that matches (text or a regex)"},
    {IGNORE, "ignore", "PATTERN", "only stacks without one"},
    {PROCESS, "process", "NAME|PID", "only this process's samples"},
    {THREAD, "thread", "NAME|TID", "only this thread's"},
    {PHASE, "phase", "NAME", "only this phase's"},
    {LABEL, "label", "KEY=VALUE", "only samples so labelled; KEY!=VALUE for the others"},
    {IDLE, "idle", NULL, "show the wall time of threads that idled, too"},
    {BINARY, "binary", "FILE", "the program to take names from, if the file has only addresses"},
    {0},
};

static struct label_test parse_label(char *text)
{
    char *equals = strchr(text, '=');
    const bool excludes = equals && equals > text && equals[-1] == '!';

    if (!equals || equals - excludes == text)
        quit("--label takes KEY=VALUE or KEY!=VALUE, such as state=io, and not '%s'", text);
    *(equals - excludes) = '\0';
    return (struct label_test){text, equals + 1, .excludes = excludes};
}

static void choose_kind(struct input_options *options, const char *kind)
{
    if (options->kind && strcmp(options->kind, kind) != 0)
        quit("--%s and --%s are different profiles; choose one", options->kind, kind);
    options->kind = kind;
}

static bool take_common(int code, struct input_options *options)
{
    struct selection *selection = &options->selection;

    if (code >= FIRST_KIND)
        choose_kind(options, profile_kinds[code - FIRST_KIND].name);
    else if (code == EVENT)
        choose_kind(options, xasprintf("event %s", optarg));
    else if (code == 't')
        options->type = optarg;
    else if (code == IDLE)
        options->with_idle = true;
    else if (code == BINARY)
        options->binary = optarg;
    else if (code == FOCUS)
        ARRAY_PUSH(selection->focus, optarg);
    else if (code == IGNORE)
        ARRAY_PUSH(selection->ignore, optarg);
    else if (code == PROCESS)
        ARRAY_PUSH(selection->labels, (struct label_test){"process", optarg, "pid"});
    else if (code == THREAD)
        ARRAY_PUSH(selection->labels,
                   (struct label_test){"thread", optarg, "tid", .is_pattern = strchr(optarg, '*')});
    else if (code == PHASE)
        ARRAY_PUSH(selection->labels, (struct label_test){"phase", optarg});
    else if (code == LABEL)
        ARRAY_PUSH(selection->labels, parse_label(optarg));
    else
        return false;
    return true;
}

int input_next_option(const struct command *command, int argc, char **argv,
                      struct input_options *options)
{
    int code;

    do
        code = option_next(command, argc, argv);
    while (take_common(code, options));
    return code;
}

size_t rows_argument(void)
{
    int64_t count;

    if (!parse_count(optarg, &count))
        quit("-n takes a whole number, and not '%s'", optarg);
    return count ? (size_t)count : SIZE_MAX;
}

const char *sort_argument(void)
{
    if (strcmp(optarg, "own") != 0 && strcmp(optarg, "self") != 0 && strcmp(optarg, "total") != 0)
        quit("--sort takes own, self or total, and not '%s'", optarg);
    return optarg;
}

const char *profile_argument(int argc, char **argv)
{
    if (argc - optind > 1)
        quit("%s takes one profile, but '%s' follows '%s'; `vigil merge` joins several", argv[0],
             argv[optind + 1], argv[optind]);
    if (optind == argc && !is_folder(LATEST_RUN))
        quit("%s needs a profile or a run's folder, and there is no " LATEST_RUN " here", argv[0]);
    return optind < argc ? argv[optind] : LATEST_RUN;
}
