/* Where a run's files go, whether it stands alone or is one rank of a job. */
#ifndef VIGIL_CLI_SESSION_JOB_FOLDER_H
#define VIGIL_CLI_SESSION_JOB_FOLDER_H

#include "cli/session/rank.h"
#include "cli/session/run_folder.h"
#include "cli/session/run_options.h"

struct job_folder {
    struct rank rank;
    char *path; /* the parent of the ranks' folders; NULL outside a job */
    const char *picked;
    bool is_default;
    bool leads; /* the lowest rank that is recorded */
};

/* As run_folder_open, but a rank gets DIR/rank-N, by default in vigil-out/job-ID, and its earlier
 * run moves to DIR/previous/rank-N. Every rank but the leading one is made quiet. */
bool job_folder_open(struct job_folder *job, struct run_folder *folder, struct run_options *options,
                     const char *program, struct error *error);
/* Once the run has begun: moves aside what is left of an earlier job, and sets vigil-out/latest. */
void job_folder_publish(const struct job_folder *job, struct run_folder *folder);
/* Says how to merge the ranks, if there are several. */
void job_folder_print_hint(const struct job_folder *job);
void job_folder_close(struct job_folder *job);

#endif
