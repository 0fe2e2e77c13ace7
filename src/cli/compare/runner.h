/* Runs a shell command for `vigil compare`, with no input and its output put aside. */
#ifndef VIGIL_CLI_COMPARE_RUNNER_H
#define VIGIL_CLI_COMPARE_RUNNER_H

#include "cli/session/run_options.h"
#include "profile/load/run.h"

/* From now on SIGINT, SIGTERM and SIGHUP go to the running command, and are remembered. */
void runner_catch_signals(void);
/* The signal that was caught, or 0. */
int runner_interruption(void);

/* Each fails unless the command exits with 0, with words that go on from "the command ...". */
bool runner_run(const char *command, struct error *error);
/* Keeps the recording and the profiles in `folder`, which must exist. */
struct run *runner_record(const char *command, const struct run_options *options,
                          const char *folder, struct error *error);
/* Prints the last lines that the last command wrote to standard error. */
void runner_print_complaints(void);

/* The command without its passwords. The caller frees it. */
char *masked_command(const char *command);

#endif
