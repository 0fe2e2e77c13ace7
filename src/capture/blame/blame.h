/* Charges the time that threads are blocked to the stacks that caused it; docs/blame.md explains
 * how. The wall account supplies the time, so the two profiles agree. */
#ifndef VIGIL_CAPTURE_BLAME_BLAME_H
#define VIGIL_CAPTURE_BLAME_BLAME_H

#include "capture/accounts/wall.h"

struct blame *blame_new(void);
void blame_free(struct blame *blame);

/* The thread spent `amount` in this wait, up to `end`. It is negative for time taken back. */
void blame_credit(struct capture *capture, struct thread *thread, const struct wait *wait,
                  int64_t amount, int64_t end);
/* The thread has run, so the waits that it has been credited with are over. */
void blame_note_move(struct capture *capture, struct thread *thread);
/* The thread is ending of its own accord, so it was in no deadlock. */
void blame_note_return(struct capture *capture, const struct thread *thread, int64_t time);
/* After each visit to the threads. */
void blame_poll(struct capture *capture, int64_t now);
/* Records what is known of its present wait, because the recording is about to be read. */
void blame_flush(struct capture *capture, struct thread *thread, int64_t now);
/* After its wall time has been given out, at its end or before an exec. */
void blame_end_thread(struct capture *capture, struct thread *thread, int64_t time);

#endif
