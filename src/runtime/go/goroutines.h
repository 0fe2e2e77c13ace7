/* Wall time by goroutine; docs/go.md explains how. A goroutine that is on a thread gets that
 * thread's time, from wall.c. The rest of its life goes to the waits in which it is seen here. */
#ifndef VIGIL_RUNTIME_GO_GOROUTINES_H
#define VIGIL_RUNTIME_GO_GOROUTINES_H

#include "capture/sources/blocked.h"

/* Notices Go programs, and looks at their goroutines. */
void goroutines_visit(struct capture *capture, int64_t now);
/* At the end of the image, after its threads' time has been given out. */
void goroutines_end(struct capture *capture, struct process *process, int64_t time);

/* Sets the owner of a thread's sample or wait, whose stack must be the last that was added. It may
 * complete a stack that was cut in C code. */
void goroutines_claim(struct capture *capture, struct thread *thread, struct wait *wait);
/* A thread gave this much of its time to a goroutine. */
void goroutines_credit(struct process *process, struct owner owner, int64_t amount);

#endif
