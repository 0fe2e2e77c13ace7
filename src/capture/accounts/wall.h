/* Gives every nanosecond of a thread's life a state and a stack; docs/wall.md explains how. */
#ifndef VIGIL_CAPTURE_ACCOUNTS_WALL_H
#define VIGIL_CAPTURE_ACCOUNTS_WALL_H

#include "capture/sources/blocked.h"

void wall_begin(struct capture *capture, struct thread *thread, int64_t born);
/* For a thread that is older than the recording. `thread->schedule` must be fresh. */
void wall_start_from_now(struct thread *thread, int64_t now);
void wall_end(struct capture *capture, struct thread *thread, int64_t time);

/* A CPU sample, which says where some of the running time was spent. */
void wall_add_running(struct capture *capture, struct thread *thread, int64_t stack,
                      int64_t weight);
/* `thread->schedule` must be fresh. */
void wall_visit(struct capture *capture, struct thread *thread, const struct sighting *sighting,
                int64_t now);

/* Records the time that has been given out, without waiting for the span to end. */
void wall_write_span(struct capture *capture, struct thread *thread);

/* Whether it was blocked at the last visit. */
bool wall_is_blocked(const struct thread *thread);
/* The wait in which it was recently seen at this place, or NULL. */
const struct wait *wall_wait_at(const struct thread *thread, uint64_t place);

/* Before an exec gives the thread new code. */
void wall_forget_stacks(struct capture *capture, struct thread *thread);

#endif
