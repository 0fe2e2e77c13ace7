/* Starts a recorder for this process, which is not its child and sends it no SIGCHLD. */
#ifndef VIGIL_AGENT_API_RECORDER_LAUNCH_H
#define VIGIL_AGENT_API_RECORDER_LAUNCH_H

#include "wire/handover.h"

/* Returns the shared memory's descriptor, or -1 with `answer->error` set and one line printed. */
int recorder_launch(const char *folder, const char *options, struct handover *answer);

/* The one line that a failed call prints. */
void complain(const char *problem, const char *subject, int error);

#endif
