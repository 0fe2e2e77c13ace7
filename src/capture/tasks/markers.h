/* Phases, which hold for the whole tree, and labels, which hold for one thread. */
#ifndef VIGIL_CAPTURE_TASKS_MARKERS_H
#define VIGIL_CAPTURE_TASKS_MARKERS_H

#include "capture/tasks/tree.h"
#include "wire/messages.h"

struct markers *markers_new(void);
void markers_delete(struct markers *markers);

/* `by` is NULL for a marker from `vigil phase`. An empty name ends the phase. */
void markers_phase(struct capture *capture, const struct process *by, const char *name,
                   struct allocation_totals totals, int64_t time);
/* The same in two steps, for a marker that did not come through an agent. */
void markers_read_heaps(struct capture *capture);
void markers_phase_as_read(struct capture *capture, const struct process *by, const char *name,
                           int64_t time);
/* What a runtime has allocated on its own heap. A process that has once told its own, exact totals
 * is believed before any reading from outside, for as long as it lives. */
void markers_count_own_heap(struct capture *capture, const struct process *process,
                            struct allocation_totals totals, bool is_told);
/* A phase ends with the process that began it. With NULL, any phase ends. */
void markers_leave(struct capture *capture, const struct process *process, int64_t time);
/* For the start of a segment. */
void markers_restate(struct capture *capture);
/* The same for every phase with the name of the current one; 0 outside any. */
int64_t markers_phase_key(const struct markers *markers);
bool markers_have_come(const struct markers *markers);
const char *markers_phase_name(const struct markers *markers);

/* The set of labels with one changed. An empty value removes it. */
int64_t markers_with_label(struct capture *capture, int64_t labels, const char *key,
                           const char *value);
/* The same for a thread's set. */
void markers_label(struct capture *capture, struct thread *thread, const char *key,
                   const char *value);

#endif
