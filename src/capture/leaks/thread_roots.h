/* What a thread that stands still adds to the roots. */
#ifndef VIGIL_CAPTURE_LEAKS_THREAD_ROOTS_H
#define VIGIL_CAPTURE_LEAKS_THREAD_ROOTS_H

#include "capture/leaks/reach.h"
#include "capture/sources/ptrace/standstill.h"
#include "wire/messages.h"

void roots_add_stopped(struct roots *roots, struct capture *capture, struct process *process,
                       const struct still_thread *thread);
/* For the thread that waits in the agent on its way out. */
void roots_add_leaving(struct roots *roots, struct capture *capture, struct process *process,
                       pid_t tid, const struct leaving_message *message);

#endif
