/* The chain of threads and processes that decided how long the run took. */
#ifndef VIGIL_ANALYSIS_WAITING_CRITICAL_PATH_H
#define VIGIL_ANALYSIS_WAITING_CRITICAL_PATH_H

#include "profile/load/run.h"

struct path_step {
    const struct run_thread *thread;
    int64_t start, end;
};

/* One thread's steps together, from the start of the first. */
struct path_share {
    const struct run_thread *thread;
    int64_t start, time;
};

struct critical_path {
    ARRAY(struct path_step) steps;   /* in order of time, with no gaps */
    ARRAY(struct path_share) shares; /* the longest first */
    int64_t one_cpu_time;            /* how long the run used one CPU at most */
};

/* The run must have a wall profile. */
void critical_path_find(const struct run *run, struct critical_path *path);
void critical_path_free(struct critical_path *path);

#endif
