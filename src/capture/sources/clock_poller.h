/* Reads each process's CPU clock, for the CPU accounts. */
#ifndef VIGIL_CAPTURE_SOURCES_CLOCK_POLLER_H
#define VIGIL_CAPTURE_SOURCES_CLOCK_POLLER_H

#include "capture/tasks/tree.h"

/* For a process that ran before the recording began. */
void clocks_start_from_now(struct process *process);
/* Returns when to call again. */
int64_t clocks_poll(struct capture *capture, int64_t now);
void clocks_end_process(struct capture *capture, struct process *process, int64_t time);

#endif
