/* What the stacks of its wall time say of each thread. */
#ifndef VIGIL_ANALYSIS_WAITING_THREAD_FACTS_H
#define VIGIL_ANALYSIS_WAITING_THREAD_FACTS_H

#include "profile/load/run.h"

struct thread_facts {
    /* Of the user's own functions in its commonest stack, the outermost and the innermost; or "".
     */
    const char *start, *place;
    const char *hottest; /* the one in which it ran longest, if that stands out; or "" */
    bool is_openmp_worker;
    int64_t at_barrier[STATE_LIMIT]; /* OpenMP's, where waiting is mostly spinning */
    int64_t in_parallel;             /* how long it ran in OpenMP's parallel regions */
};

/* One for each of the run's threads. The caller frees them. */
struct thread_facts *thread_facts_find(const struct run *run);

/* "" if the sample lacks it. */
const char *label_text(const struct profile *profile, const struct sample *sample, const char *key);
bool is_at_barrier(const struct profile *profile, const frame_list *frames);

#endif
