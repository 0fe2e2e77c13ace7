/* Finds the command and answers --help and --version. */
#include "cli/commands.h"
#include "cli/messages.h"

#include <malloc.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* The hidden ones come last. */
const struct command *const commands[] = {
    &run_command,
    &attach_command,
    &report_command,
    &top_command,
    &list_command,
    &flame_command,
    &graph_command,
    &diff_command,
    &compare_command,
    &merge_command,
    &convert_command,
    &phase_command,
    &doctor_command,
    &manual_command,
    &library_recorder_command,
    &package_recorder_command,
    &stand_by_command,
    NULL,
};

static void print_overview(FILE *out)
{
    fputs(VIGIL_PURPOSE "\n\nUsage: vigil COMMAND [OPTIONS] ...\n\nCommands:\n", out);
    for (const struct command *const *command = commands; *command; command++)
        if ((*command)->summary)
            fprintf(out, "  %-9s %s\n", (*command)->name, (*command)->summary);
    fputs("\nExamples:\n"
          "  vigil run -- ./program --its-option   profile a program\n"
          "  vigil top vigil-out/latest            list its hottest functions\n\n"
          "`vigil COMMAND --help` gives a command's options, and `vigil --version` the version.\n",
          out);
}

static const struct command *find_command(const char *name)
{
    struct suggestion suggestion = {name};

    for (const struct command *const *command = commands; *command; command++) {
        if (strcmp((*command)->name, name) == 0)
            return *command;
        if ((*command)->summary)
            suggestion_offer(&suggestion, (*command)->name);
    }
    /* perf's word for run is closest in spelling to report. */
    if (strcmp(name, "record") == 0)
        suggestion.best = run_command.name;
    if (suggestion.best)
        print_error("there is no command '%s'; did you mean `vigil %s`?", name, suggestion.best);
    else if (*name == '-')
        print_error("%s is not a command, and only --help and --version stand without one", name);
    else
        print_error("there is no command '%s'; to profile it, use `vigil run -- %s`, or see "
                    "`vigil --help`",
                    name, name);
    return NULL;
}

static void do_nothing(int signal)
{
    (void)signal;
}

/* A profiling timer outlives exec, so one may be running. Unlike ignoring its signal, a handler is
 * not passed on to the programs that Vigil starts. */
static void survive_sigprof(void)
{
    struct sigaction action;

    if (sigaction(SIGPROF, NULL, &action) == 0 && action.sa_handler == SIG_DFL)
        sigaction(SIGPROF, &(struct sigaction){.sa_handler = do_nothing, .sa_flags = SA_RESTART},
                  NULL);
}

/* One report after another takes large tables and drops them, and fresh pages are slow to get. */
static void reuse_freed_memory(void)
{
    mallopt(M_MMAP_THRESHOLD, 16 << 20);
    mallopt(M_TRIM_THRESHOLD, 32 << 20);
}

static bool asks_for_help(const char *word)
{
    return word && (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0);
}

int main(int argc, char **argv)
{
    survive_sigprof();
    reuse_freed_memory();
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_TROUBLE;
    }
    if (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "version") == 0) {
        puts("vigil " VIGIL_VERSION);
        return 0;
    }

    const bool help_first = asks_for_help(argv[1]) || strcmp(argv[1], "help") == 0;

    if (help_first && argc == 2) {
        print_overview(stdout);
        return 0;
    }

    const struct command *command = find_command(argv[help_first ? 2 : 1]);

    if (!command)
        return EXIT_TROUBLE;
    if (help_first || asks_for_help(argv[2])) {
        print_help(command);
        return 0;
    }
    return command->run(argc - 1, argv + 1);
}
