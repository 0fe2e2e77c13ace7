/* Says which descendants died of a signal that a process brings on itself. Their parents' agents
 * report that, mostly after the tree has let go of them. */
#ifndef VIGIL_CAPTURE_TASKS_CRASHES_H
#define VIGIL_CAPTURE_TASKS_CRASHES_H

#include "capture/tasks/tree.h"

/* Free it with free. */
struct crashes *crashes_new(void);

void crashes_remember_name(struct capture *capture, struct process *process, int64_t time);

/* `pid` is 0 if it is not known, and `parent` NULL for an orphan. */
void crashes_note(struct capture *capture, const struct process *parent, pid_t pid, int signal);

#endif
