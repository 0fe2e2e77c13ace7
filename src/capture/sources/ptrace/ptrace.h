/* The ptrace engine. It holds a thread only for the moment of a sample, so signals, job control and
 * debuggers work between samples, and nothing is left behind if the recorder dies. */
#ifndef VIGIL_CAPTURE_SOURCES_PTRACE_PTRACE_H
#define VIGIL_CAPTURE_SOURCES_PTRACE_PTRACE_H

#include "capture/tasks/tree.h"

/* Asks each traced thread that is running to stop. Returns when to call again, or INT64_MAX if
 * none is traced. */
int64_t ptrace_interrupt(struct capture *capture, int64_t now);
/* Samples a thread in a ptrace stop, and sets it running. `stop` is waitid's si_status. `capture`
 * may be NULL. */
void ptrace_handle_stop(struct capture *capture, pid_t tid, int stop);

#endif
