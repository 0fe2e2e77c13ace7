/* Undoes what a ptrace stop did to a thread, before letting it go: a call that failed with EINTR is
 * run again, a transfer that was cut short is finished, and an exec that lost its rights for being
 * traced is repeated. The last two keep the thread traced for some more stops. */
#ifndef VIGIL_CAPTURE_SOURCES_PTRACE_MENDING_H
#define VIGIL_CAPTURE_SOURCES_PTRACE_MENDING_H

#include "arch/machine.h"

/* Takes every stop of a traced thread, and sets it running. `stop` is waitid's si_status. `state`
 * is NULL unless it is a native thread. */
void mending_handle_stop(pid_t tid, int stop, const struct stopped_thread *state);

/* With a `tid` of 0, whether any thread is. */
bool mending_is_under_way(pid_t tid);
void mending_forget(pid_t tid);

/* Makes each transfer return what it has moved so far, at its next stop, which comes at once. */
void mending_hurry(void);
/* After an exec. The kernel withholds them if a tracer without them was attached as it began. */
bool mending_has_lost_rights(pid_t pid);

#endif
