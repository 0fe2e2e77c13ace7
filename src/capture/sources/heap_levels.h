/* Reads the level of the heap from the shared slots, for a process that has gone quiet or died. */
#ifndef VIGIL_CAPTURE_SOURCES_HEAP_LEVELS_H
#define VIGIL_CAPTURE_SOURCES_HEAP_LEVELS_H

#include "capture/tasks/tree.h"

/* Of every process, if `only` is NULL. */
void heap_levels_poll(struct capture *capture, struct process *only, int64_t time);

#endif
