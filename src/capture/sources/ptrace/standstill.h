/* Stops threads and waits until they stand still, for work that needs more than a moment. */
#ifndef VIGIL_CAPTURE_SOURCES_PTRACE_STANDSTILL_H
#define VIGIL_CAPTURE_SOURCES_PTRACE_STANDSTILL_H

#include "arch/machine.h"
#include "capture/tasks/tree.h"

struct still_thread {
    pid_t tid;
    int stop; /* waitid's si_status */
    struct stopped_thread state;
};

/* A zeroed one is empty. */
struct standstill {
    ARRAY(struct still_thread) threads;
};

/* Each leaves out a thread that is ending. After a failure, the threads that did stop are still to
 * be let go. An error speaks of the process as "it". */
bool standstill_add(struct standstill *still, struct process *process, pid_t tid,
                    struct error *error);
/* Every thread but `except`, also those that begin meanwhile. */
bool standstill_begin(struct standstill *still, struct process *process, pid_t except,
                      struct error *error);
void standstill_end(struct standstill *still);

/* As stacks_unwind_in_place. */
const struct unwound *unwind_still(struct capture *capture, struct process *process, pid_t tid,
                                   const struct registers *registers);
/* Whether it runs on the stack that it began with, and nothing below its frames is alive. */
bool is_on_own_stack(struct process *process, const struct unwound *unwound);

#endif
