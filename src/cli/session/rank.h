/* This process's place in an MPI or Slurm job, as its launcher's variables give it. */
#ifndef VIGIL_CLI_SESSION_RANK_H
#define VIGIL_CLI_SESSION_RANK_H

#include <stdbool.h>

struct rank {
    bool is_in_job; /* If not, the rest is zero. */
    int number;
    int count; /* 0 if the launcher does not say */
    /* Fit for a file name, the same on every rank and different for each launch. "" if the launcher
     * gives nothing to make it from. */
    char job[48];
};

struct rank rank_of_environment(void);

/* Whether `list`, the argument of --ranks or NULL, excuses this process from being recorded. Warns,
 * on one rank only, of a list that cannot apply. */
bool rank_is_left_out(const char *list);

#endif
