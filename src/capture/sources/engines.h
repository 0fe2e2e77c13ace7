/* Chooses the CPU engine, and hands a thread to the next one when its own delivers nothing. */
#ifndef VIGIL_CAPTURE_SOURCES_ENGINES_H
#define VIGIL_CAPTURE_SOURCES_ENGINES_H

#include "capture/tasks/tree.h"

/* For the threads in the tree, which are about to exec or already running. Fails only if the user
 * asked for an engine that cannot work. */
bool engines_start(struct capture *capture, bool from_exec, struct error *error);

/* `thread->schedule` must be fresh. */
void engines_watch(struct capture *capture, struct thread *thread);

#endif
