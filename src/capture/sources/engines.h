/* Chooses each thread's CPU engine. Timers come first: they place system time and short threads for
 * any user, and cost the same on any number of CPUs. perf serves where they do not, and ptrace
 * where perf is refused. */
#ifndef VIGIL_CAPTURE_SOURCES_ENGINES_H
#define VIGIL_CAPTURE_SOURCES_ENGINES_H

#include "capture/tasks/tree.h"
#include "wire/messages.h"

/* For the threads in the tree, which are about to execute `program`, or already run if that is
 * NULL. Fails only if the user asked for an engine that cannot work. */
bool engines_start(struct capture *capture, const char *program, struct error *error);

/* For a process whose timers have just started. */
void engines_leave_to_timers(struct capture *capture, struct process *process);
void engines_provide_perf(struct capture *capture, struct thread *sender,
                          const struct perf_request_message *request, int64_t time);

/* Hands a thread to the next engine if its own delivers nothing. `thread->schedule` must be fresh.
 */
void engines_watch(struct capture *capture, struct thread *thread);

#endif
