/* `vigil report` on the parent of a job's ranks. */
#ifndef VIGIL_CLI_FILES_REPORT_JOB_H
#define VIGIL_CLI_FILES_REPORT_JOB_H

#include <stdbool.h>

/* Whether it holds the recordings of ranks, and none of its own. */
bool is_job_folder(const char *folder);
/* Writes the merged files and prints the summary. Returns the exit status. */
int report_job(const char *folder, bool is_quiet, bool with_source);

#endif
