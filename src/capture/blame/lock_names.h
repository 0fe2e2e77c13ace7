/* A lock is named after its variable, or else by its address. */
#ifndef VIGIL_CAPTURE_BLAME_LOCK_NAMES_H
#define VIGIL_CAPTURE_BLAME_LOCK_NAMES_H

#include "capture/tasks/tree.h"

/* A frame with that name, for a blame_record. `frames` remembers them, and starts zeroed. */
int64_t lock_frame(struct capture *capture, struct map *frames, struct process *process,
                   uint64_t address);

#endif
