/* The folder of `vigil compare`: a subfolder for each run, such as old-01, and the reports. */
#ifndef VIGIL_CLI_COMPARE_KEPT_RUNS_H
#define VIGIL_CLI_COMPARE_KEPT_RUNS_H

#include "analysis/compare/statistics.h"
#include "cli/session/run_folder.h"

/* Moves the runs of an earlier comparison to `previous`, so that old-* are this one's alone. */
void kept_runs_set_aside(struct run_folder *folder);
/* Creates the folder of a run, counted from 0. The caller frees the path. */
char *kept_run_create(const struct run_folder *folder, enum side side, size_t pair);
void kept_run_remove(const struct run_folder *folder, enum side side, size_t pair);
/* Writes one of the reports, and frees `content`. */
void kept_report_write(const struct run_folder *folder, const char *name, struct buffer *content);

#endif
