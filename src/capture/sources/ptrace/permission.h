/* Where a ptrace stop could change what a program does. */
#ifndef VIGIL_CAPTURE_SOURCES_PTRACE_PERMISSION_H
#define VIGIL_CAPTURE_SOURCES_PTRACE_PERMISSION_H

#include "capture/tasks/tree.h"

#include <sys/ptrace.h>

#define SEIZE_OPTIONS ((void *)(PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC))

/* Whether this thread may be stopped now. Where it may never be, the summary will say why. */
bool ptrace_may_stop(struct capture *capture, struct thread *thread, const struct task_stat *stat);

/* The same, where perf could go on instead, so nothing is said. Returns why not, or NULL. */
const char *ptrace_find_obstacle(struct thread *thread);

/* Why the thread should not be stopped, or NULL. It speaks of the process as "it". */
const char *ptrace_objection(struct thread *thread, const struct task_stat *stat);

/* Whether this kernel can stop a thread and let it go. The first call tries it. */
bool ptrace_is_trusted(void);
/* For when the kernel has done something that it should not. */
void ptrace_distrust_kernel(void);

#endif
