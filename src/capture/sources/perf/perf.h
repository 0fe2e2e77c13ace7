/* The perf engine: a software clock that copies registers and stack. It follows branches of the
 * profiled tree, each a thread with all that it starts from then on. */
#ifndef VIGIL_CAPTURE_SOURCES_PERF_PERF_H
#define VIGIL_CAPTURE_SOURCES_PERF_PERF_H

#include "capture/tasks/tree.h"

#include <linux/perf_event.h>

struct perf_source {
    uint32_t type;
    uint32_t config;
    int64_t period;
    bool follows_tasks;      /* It also reports forks, execs, exits and mappings. */
    bool has_kernel_frames;  /* where the kernel may be seen */
    unsigned most_per_round; /* samples on one CPU between two readings; 0 if there is no bound */
    unsigned rivals;         /* how many more sources will need locked memory */
};

enum branch_start {
    FROM_NOW,
    FROM_EXEC,
    FROM_CHILDS_EXEC, /* The thread itself is not sampled, unless it executes a program too. */
};

/* branches.c */
/* Makes a ring for each CPU where Vigil or one of `tids` may run, and follows those threads. Leaves
 * errno. */
struct perf *perf_open(const pid_list *tids, const struct perf_source *source,
                       enum branch_start start, struct error *error);
void perf_close(struct perf *perf);
/* Branches may overlap, and then each reports the same events. Leaves errno. */
bool perf_follow(struct perf *perf, pid_t tid, enum branch_start start);
/* Ends the branches that are this thread alone. Returns whether there was one. */
bool perf_leave_alone(struct perf *perf, pid_t tid);

bool perf_sees_kernel(const struct perf *perf);
bool perf_sees_every_cpu(const struct perf *perf);
/* The kernel's own count over all branches. */
int64_t perf_count(const struct perf *perf);

/* lone_threads.c */
/* Else it samples only the threads that are named to it, and reports nothing but samples. */
bool perf_follows_trees(const struct perf *perf);
/* For the other case: the thread has just been seen to run. False if there is no room for it. */
bool perf_follow_running(struct perf *perf, struct thread *thread);

/* rings.c */
bool perf_has_sampled(const struct perf *perf);
/* Readable when a ring is filling up; -1 if the rings are ample for the recorder's rounds. */
int perf_wake_fd(const struct perf *perf);
/* Takes note of what the kernel has written so far. */
void perf_refresh(struct perf *perf);
/* The time of the oldest event noted, or INT64_MAX. */
int64_t perf_next_time(const struct perf *perf);
/* That event, which is valid until it is consumed. */
const struct perf_event_header *perf_peek(struct perf *perf);
void perf_consume(struct perf *perf);
void perf_handle_next(struct capture *capture);

/* events.c */
/* Else they are read once the kernel has had a few samples. */
void perf_read_kernel_names(struct perf *perf);
int64_t perf_sample_stack(struct capture *capture, struct process *process,
                          const struct perf_event_header *sample);

#endif
