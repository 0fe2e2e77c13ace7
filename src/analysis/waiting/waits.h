/* Why was it slow? What a run's wall profile says of its main thread, and of the others. Where a
 * runtime has tasks, its first takes the main thread's place. */
#ifndef VIGIL_ANALYSIS_WAITING_WAITS_H
#define VIGIL_ANALYSIS_WAITING_WAITS_H

#include "analysis/waiting/thread_facts.h"

enum { WAIT_CHAIN = 3 };

struct top_wait {
    const char *state, *descriptor; /* The descriptor is "" if there is none. */
    /* The library call that waited, then its callers; NULL past the end. */
    const char *chain[WAIT_CHAIN];
    const char *under; /* a function further out that is named for a lock, or NULL */
    const char *file;  /* of the first caller */
    uint32_t line;
    int64_t time;
};

/* How long each of several threads ran, not counting barriers. */
struct balance {
    size_t count;
    int64_t least, most, sum;
    const struct run_thread *busiest;
};

/* Threads whose names differ only in numbers, or that began in one function; likewise tasks. */
struct thread_group {
    const char *name;  /* of the first */
    const char *title; /* what they have in common */
    size_t count;
    int64_t total, blamed, states[STATE_LIMIT];
    int64_t at_barrier[STATE_LIMIT]; /* the part of each state */
    const char *task_word;           /* NULL for threads */
    /* Only of threads of one process. OpenMP's has the thread that leads them too. */
    struct balance balance;
    bool is_openmp;
    ARRAY(struct top_wait) waits; /* the longest first */
};

static inline const char *member_word(const struct thread_group *group)
{
    return group->task_word ? group->task_word : "thread";
}

struct waits {
    struct thread_group main, idle; /* `idle` takes the name of its first thread */
    struct thread_group idle_tasks;
    const char *main_program; /* where most of its time went, if an exec led there; else NULL */
    ARRAY(struct thread_group) others; /* the busiest first */
    struct thread_facts *threads;      /* for each of the run's */
    int64_t running, runnable, gil;    /* of all threads */
    /* Whether they waited for a CPU for most of their time, and then whose fault that was. */
    enum { CPUS_SUFFICED, CPUS_TAKEN_BY_OTHERS, CPUS_TOO_FEW } cpus;
    struct arena titles;
};

/* The texts belong to the run, which must have a wall profile. */
void waits_find(const struct run *run, struct waits *waits);
void waits_free(struct waits *waits);

/* What a wall sample with these frames waited in. The texts are the profile's. */
struct top_wait wait_describe(const struct profile *profile, const struct sample *sample,
                              const frame_list *frames);

#endif
