/* Records each process's resident memory, and how much of it is in its own anonymous mappings. */
#ifndef VIGIL_CAPTURE_ACCOUNTS_RESIDENT_H
#define VIGIL_CAPTURE_ACCOUNTS_RESIDENT_H

#include "capture/tasks/tree.h"

/* `moved_from` is 0 for a new mapping. A moved one keeps its stack, and is ignored if unknown. */
void resident_map(struct process *process, uint64_t address, uint64_t size, uint64_t moved_from,
                  uint64_t moved_size, int64_t stack);
void resident_unmap(struct process *process, uint64_t address, uint64_t size);
/* For the start of a segment. */
void resident_restate(struct capture *capture, struct process *process, int64_t now);
void resident_forget(struct capture *capture, struct process *process, int64_t time);

void resident_record(struct capture *capture, struct process *process, int64_t now);

#endif
