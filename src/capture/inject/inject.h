/* Loads the agent into a running process, and has it join this recorder. It is never unloaded, and
 * passes every call through once the recorder has gone. */
#ifndef VIGIL_CAPTURE_INJECT_INJECT_H
#define VIGIL_CAPTURE_INJECT_INJECT_H

#include "capture/supervisor.h"

/* The channel must be alive. */
bool inject_agent(struct recorder *recorder, pid_t pid, struct error *error);

#endif
