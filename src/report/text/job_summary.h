/* The summary of a job's ranks, for people and for scripts. */
#ifndef VIGIL_REPORT_TEXT_JOB_SUMMARY_H
#define VIGIL_REPORT_TEXT_JOB_SUMMARY_H

#include "profile/job/job.h"
#include "report/text/summary.h"

/* Adds to the merged run's warnings each rank that is missing, ended badly or had a weaker engine,
 * and then the ranks' own warnings. */
void job_diagnose(struct job *job);
/* The best engine that any rank had, or ENGINE_NONE. */
enum engine_kind job_engine(const struct job *job);
/* Those whose engine is not the best. The caller frees it. */
rank_array job_weaker_ranks(const struct job *job);
/* As describe_ending. */
const char *job_rank_ending(const struct job_rank *rank);

/* What makes a rank the straggler: its time outside MPI, or in a job without MPI whichever of the
 * others is more uneven. */
enum job_measure { BY_OUTSIDE_MPI, BY_ELAPSED, BY_CPU };

enum job_measure job_straggler_measure(const struct job *job);
const struct job_rank *job_straggler(const struct job *job);
/* The wall time that has no stack, if that is much of any rank's time; else NULL. */
const struct spread *job_unsampled_waits(const struct job *job);

typedef ARRAY(const struct job_function *) function_ranking;

/* Functions are ranked by CPU time if the job has it, else by wall time. */
enum run_profile job_time_kind(const struct job *job);
/* Every function, by the excess of its self time and then of its total. The caller frees it. */
function_ranking job_rank_functions(const struct job *job);

/* As summary_text and summary_json. */
void job_summary_text(const struct job *job, const char *folder, const file_names *files,
                      const struct terminal *terminal, struct buffer *out);
void job_summary_json(const struct job *job, const file_names *files, struct buffer *out);

#endif
