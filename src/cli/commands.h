/* The commands: one file each, listed in main.c. */
#ifndef VIGIL_CLI_COMMANDS_H
#define VIGIL_CLI_COMMANDS_H

/* The status of a command that runs no program, for bad arguments and bad files alike. */
enum { EXIT_TROUBLE = 2 };

struct command {
    const char *name;
    const char *summary; /* one line for `vigil --help`; NULL hides it */
    const char *help;    /* for `vigil NAME --help`: usage, options and examples */
    /* argv[0] is the command's name. Returns the exit status. */
    int (*run)(int argc, char **argv);
};

extern const struct command run_command, attach_command, report_command, phase_command,
    doctor_command, library_recorder_command, stand_by_command;
extern const struct command top_command, list_command, flame_command, graph_command, diff_command,
    compare_command, merge_command, convert_command;

#endif
