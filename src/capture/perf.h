/* The perf engine: a software clock on the profiled tree, which copies registers and stack. */
#ifndef VIGIL_CAPTURE_PERF_H
#define VIGIL_CAPTURE_PERF_H

#include "capture/tree.h"

#include <linux/perf_event.h>

/* Opens an event for each thread on each CPU where `tids[0]` may run; they pass to new threads and
 * children. With `from_exec` they start at the next exec, and otherwise at once. */
struct perf *perf_open(const pid_list *tids, int64_t period, bool from_exec, struct error *error);
void perf_close(struct perf *perf);

bool perf_sees_kernel(const struct perf *perf);
bool perf_sees_every_cpu(const struct perf *perf);
bool perf_has_sampled(const struct perf *perf);
/* Readable when a ring is filling up. */
int perf_wake_fd(const struct perf *perf);

/* Takes note of what the kernel has written so far. */
void perf_refresh(struct perf *perf);
/* The time of the oldest event noted, or INT64_MAX. */
int64_t perf_next_time(const struct perf *perf);
void perf_handle_next(struct capture *capture);

/* perf_events.c */
void perf_handle_event(struct capture *capture, const struct perf_event_header *event,
                       int64_t time);

#endif
