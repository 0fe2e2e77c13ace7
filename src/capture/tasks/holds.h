/* Makes a heap that is read from outside whole at both ends of a short life.
 *
 * The command is traced from its exec until its runtime has started, so that sampling is on before
 * any of the program runs. Then, and in any young process of that runtime, one thread of the
 * runtime's own stays traced for a few seconds. It is never stopped, except by the kernel as the
 * process ends, however it ends, and the memory is then still there to be read. */
#ifndef VIGIL_CAPTURE_TASKS_HOLDS_H
#define VIGIL_CAPTURE_TASKS_HOLDS_H

#include "capture/tasks/tree.h"

/* For the child that is about to execute `program`. */
void holds_begin(struct capture *capture, struct thread *first, const char *program);
/* Takes hold of new processes, and lets go of old ones. Call it before the ptrace engine's turn. */
void holds_tend(struct capture *capture, int64_t now);

/* With a `tid` of 0, whether any thread is held. */
bool holds_include(pid_t tid);
/* For a stop of a thread that they include. `capture` may be NULL. False if the thread is no longer
 * held, and is left to the caller in its stop. */
bool holds_take_stop(struct capture *capture, pid_t tid, int stop);
void holds_forget(pid_t tid);

/* Each thread goes at its next stop, which comes at once. No more are taken. */
void holds_end(void);
/* Async-signal-safe. Frees the threads that are stopped. */
void holds_abandon(void);

#endif
