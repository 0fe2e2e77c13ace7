/* The perf engine: a software clock on the profiled tree, which copies registers and stack. */
#ifndef VIGIL_CAPTURE_SOURCES_PERF_H
#define VIGIL_CAPTURE_SOURCES_PERF_H

#include "capture/tasks/tree.h"

#include <linux/perf_event.h>

struct perf_source {
    uint32_t type;
    uint32_t config;
    int64_t period;
    bool follows_tasks;      /* It also reports forks, execs, exits and mappings. */
    unsigned most_per_round; /* samples on one CPU between two readings; 0 if there is no bound */
    unsigned rivals;         /* how many more sources will need locked memory */
};

/* Opens an event for each thread on each CPU where `tids[0]` may run; they pass to new threads and
 * children. With `from_exec` they start at the next exec, and otherwise at once. Leaves errno. */
struct perf *perf_open(const pid_list *tids, const struct perf_source *source, bool from_exec,
                       struct error *error);
void perf_close(struct perf *perf);

bool perf_sees_kernel(const struct perf *perf);
bool perf_sees_every_cpu(const struct perf *perf);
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
/* The kernel's own count over the whole tree. */
int64_t perf_count(const struct perf *perf);

/* perf_events.c */
void perf_handle_event(struct capture *capture, const struct perf_event_header *event,
                       int64_t time);
int64_t perf_sample_stack(struct capture *capture, struct process *process,
                          const struct perf_event_header *sample);

#endif
