/* Why was it slow? What a run's wall profile says of its main thread, and of the others. Where a
 * runtime has tasks, its first takes the main thread's place. */
#ifndef VIGIL_ANALYSIS_WAITS_H
#define VIGIL_ANALYSIS_WAITS_H

#include "profile/load/run.h"

enum { WAIT_CHAIN = 3 };

struct top_wait {
    const char *state, *descriptor; /* The descriptor is "" if there is none. */
    /* The library call that waited, then its callers; NULL past the end. */
    const char *chain[WAIT_CHAIN];
    const char *file; /* of the first caller */
    uint32_t line;
    int64_t time;
};

/* Threads of one name, or tasks that began in one function. */
struct thread_group {
    const char *name;
    size_t count;
    int64_t total, states[STATE_LIMIT];
    const char *task_word; /* NULL for threads */
};

static inline const char *member_word(const struct thread_group *group)
{
    return group->task_word ? group->task_word : "thread";
}

struct waits {
    struct thread_group main, idle; /* `idle` takes the name of its first thread */
    struct thread_group idle_tasks;
    const char *main_program; /* where most of its time went, if an exec led there; else NULL */
    ARRAY(struct top_wait) main_waits; /* the longest first */
    ARRAY(struct thread_group) others; /* the busiest first */
};

/* The texts belong to the run, which must have a wall profile. */
void waits_find(const struct run *run, struct waits *waits);
void waits_free(struct waits *waits);

/* What a wall sample with these frames waited in. The texts are the profile's. */
struct top_wait wait_describe(const struct profile *profile, const struct sample *sample,
                              const frame_list *frames);

#endif
