/* Tables of options, and reading a command line by them. */
#ifndef VIGIL_CLI_OPTIONS_H
#define VIGIL_CLI_OPTIONS_H

#include "base/array.h"
#include "recording/kinds.h"

#include <getopt.h>

struct command;

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): rows are written in this order.
struct option_row {
    int code;          /* what reading it returns; 'h' and '?' are taken, and 0 ends a table */
    const char *name;  /* after "--" */
    const char *value; /* NULL if it takes none; FILE, DIR and one|of|these are completed */
    const char *help;
    bool is_short; /* `code` is its letter */
    /* If set, the row stands for an option --NAME for each kind of profile that this gives a help
     * for, which is read as `code` plus the kind. */
    const char *(*help_of_kind)(enum run_profile kind);
};

struct option_group {
    const struct option_row *rows;
    const char *intro; /* a paragraph before them, or NULL */
    /* Names with spaces between them: the rows to take, if not all, and those that are read but not
     * offered. */
    const char *only, *unlisted;
};

typedef ARRAY(struct option_row) option_list;

/* Adds the options that a group offers. */
void options_list(const struct option_group *group, option_list *list);

/* As getopt_long(): the next option's code, with its value in `optarg`, or -1 with the first
 * operand at `optind`. It gives 'h' for --help, and '?' after explaining a mistake. */
int option_read(const struct command *command, int argc, char **argv);
/* Likewise, but exits after answering --help, or with EXIT_TROUBLE after a mistake. */
int option_next(const struct command *command, int argc, char **argv);

#endif
