/* The commands: one file each, listed in main.c. Parsing, help, the man page and completion all
 * follow from a command's description. */
#ifndef VIGIL_CLI_COMMANDS_H
#define VIGIL_CLI_COMMANDS_H

#include "cli/options.h"

/* The status of a command that runs no program, for bad arguments and bad files alike. */
enum { EXIT_TROUBLE = 2 };

enum operands { OPERANDS_NONE, OPERANDS_FILE, OPERANDS_FOLDER, OPERANDS_PID, OPERANDS_COMMAND };

struct command {
    const char *name;
    /* argv[0] is the command's name. Returns the exit status. */
    int (*run)(int argc, char **argv);
    const char *summary;    /* one line for `vigil --help`; NULL hides the command */
    const char *usage[2];   /* each form, after "vigil NAME" */
    enum operands operands; /* for completion; options end where a command begins */
    const char *about;      /* a paragraph before the options */
    struct option_group options[2];
    const char *notes; /* a paragraph after them, or NULL */
    const char *examples[6];
};

/* In the order of `vigil --help`, up to a NULL. */
extern const struct command *const commands[];

extern const struct command run_command, attach_command, report_command, phase_command,
    doctor_command, manual_command, library_recorder_command, package_recorder_command,
    stand_by_command;
extern const struct command top_command, list_command, flame_command, graph_command, diff_command,
    compare_command, merge_command, convert_command;

#define VIGIL_PURPOSE "Vigil shows where a program spends its CPU time, wall time and memory."

/* What `vigil NAME --help` prints. */
void print_help(const struct command *command);

#endif
