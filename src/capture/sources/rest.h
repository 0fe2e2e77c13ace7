/* What the poller can know without reading a thread's files: that it has not moved. */
#ifndef VIGIL_CAPTURE_SOURCES_REST_H
#define VIGIL_CAPTURE_SOURCES_REST_H

#include "capture/tasks/tree.h"

#define LONGEST_REST (250 * MILLISECOND)

enum { FEWEST_IN_CROWD = 8 };

/* A pass asks these of each process in turn. If either is true, no thread needs a visit. The second
 * reads the process's CPU clock. */
bool rest_allows_passing_over(const struct process *process, int64_t now);
bool rest_goes_on(struct capture *capture, struct process *process, int64_t now);

/* Long sleepers are visited last, after rest_explain_clock(). */
bool rest_is_long_sleeper(const struct thread *thread, int64_t now);
void rest_explain_clock(struct process *process, int64_t now);
/* The kernel adds up every thread for that clock. While some are active, it tells nothing before
 * the sleepers' next `turn`. */
void rest_spare_clock(struct process *process, int64_t turn);
/* Once for each visit: whether the thread is known not to have run since the last. */
bool rest_has_stayed_blocked(struct thread *thread);
/* Where an engine follows only the threads that were seen to run, a sleeper that has woken must be
 * found before its turn. `began` is duty_begin()'s, from before the visits that looked for it. */
bool rest_hides_a_riser(struct process *process, int64_t now);
void rest_note_search(struct process *process, int64_t now, int64_t began);
void rest_note_visits(struct process *process, int64_t now);

/* For how long every process has only computed. */
int64_t rest_measure_calm(const struct capture *capture, int64_t now);

#endif
