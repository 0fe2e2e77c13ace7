/* The ranks of one MPI or Slurm job, read one at a time from their recordings. Memory follows the
 * distinct stacks and names, plus one small entry for each rank. */
#ifndef VIGIL_PROFILE_JOB_JOB_H
#define VIGIL_PROFILE_JOB_JOB_H

#include "base/intern.h"
#include "profile/job/rank_list.h"
#include "profile/job/spread.h"
#include "profile/load/run.h"

struct job_rank {
    int number;
    const char *host, *refusal; /* The latter says why perf was not used, or is "". */
    enum engine_kind engine;
    bool has_cpu, sees_kernel, is_finished;
    struct end_record end;
    int64_t elapsed, cpu, gpu, heap_peak, resident;
    /* Of its wall time, or without that of its CPU time. The second leaves out [unsampled] too,
     * which is where a rank that yields does its waiting. */
    int64_t in_mpi, outside_mpi;
    const char *hottest; /* or NULL */
    const char *page;    /* its path from the job's folder, or NULL; for the caller to set */
};

/* A function outside MPI. Its time is CPU time if a rank has that, and else wall time. */
struct job_hotspot {
    const char *name, *host;  /* the function that it was inlined in, or "" */
    const char *named_caller; /* if it is only an address; else "" */
    struct spread own;
};

/* A function as it was compiled: inlined code counts for its caller. */
struct job_function {
    const char *name;
    struct {
        struct spread self, total;
    } time[2]; /* for RUN_CPU and RUN_WALL */
};

struct job_phase {
    const char *name;
    size_t ranks; /* that went through it */
    struct spread elapsed, cpu, gpu, allocated;
};

/* Warnings that differ only in their numbers are one, with the text of its first rank. */
struct job_warning {
    const char *text;
    rank_array ranks;
};

struct job {
    /* Has the first rank's facts, the longest duration, the arena for all texts, and the sums of
     * the profiles without the labels rank, host, pid and tid. */
    struct run *merged;
    ARRAY(struct job_rank) ranks; /* ascending; the members of every spread */
    rank_array missing;           /* expected, but with no recording of this job */
    rank_array unreadable;        /* with a recording that holds nothing */
    rank_array stale;             /* with a recording of an earlier job, which is left out */
    struct spread elapsed, cpu, gpu, heap_peak, resident;
    ARRAY(struct job_function) functions;
    ARRAY(struct job_hotspot) hotspots; /* the widest gap between most and mean first */
    ARRAY(struct job_phase) phases;     /* in order of first sight */
    ARRAY(struct job_warning) warnings;
    struct intern_table function_names, hotspot_names, phase_names, warning_keys; /* private */
};

/* Reads each FOLDER/rank-N of the job that started last. `progress` may be NULL. */
struct job *job_load(const char *folder, void (*progress)(const char *step), struct error *error);
void job_free(struct job *job);

/* The name of the job that recorded FOLDER/rank-N, for the caller to free, and the Unix time at
 * which that rank began. NULL if there is no such recording to read. */
char *job_of_rank(const char *folder, int rank, int64_t *started);

bool is_mpi_call(const char *function);

/* tally.c: adds a rank to all but the merged profiles; then ends every spread. */
void job_tally(struct job *job, int number, const struct run *run);
void job_tally_finish(struct job *job);

#endif
