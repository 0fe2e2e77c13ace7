/* The perf events that --event names. Each has rings of its own, and a sample for every so many
 * occurrences. What the kernel counted beyond the samples is recorded as unsampled. */
#ifndef VIGIL_CAPTURE_SOURCES_COUNTERS_H
#define VIGIL_CAPTURE_SOURCES_COUNTERS_H

#include "capture/tasks/tree.h"

/* Reads NAME or NAME:PERIOD into the options. */
bool counters_parse(const char *text, struct capture_options *options);

static inline unsigned counters_wanted(const struct capture *capture)
{
    return (unsigned)__builtin_popcount(capture->options.profiles & PROFILE_EVENTS);
}

/* Opens the wanted events on the tree, and sets capture->counters if there are any. Fails for an
 * event that cannot be counted here. `from_exec` is as for perf_open. */
bool counters_start(struct capture *capture, bool from_exec, struct error *error);
/* Where the heap is wanted and malloc cannot be seen, page faults show who makes memory resident.
 * Does nothing where perf is refused, or if it has been done for this process or an ancestor. */
void counters_stand_in_for_heap(struct capture *capture, const struct process *process,
                                bool from_exec);
/* Records what is left of the counts, and closes them. Call it while the tree still stands. */
void counters_finish(struct capture *capture, int64_t time);
/* `counters` may be NULL. */
void counters_close(struct counters *counters);

/* As their namesakes in perf.h. With no counters these give -1 and INT64_MAX. */
int counters_wake_fd(const struct counters *counters);
void counters_refresh(struct counters *counters);
int64_t counters_next_time(const struct counters *counters);
void counters_handle_next(struct capture *capture);

#endif
