/* Scans processes for lost memory: as they exit, when a reader asks, and when the recording ends.
 *
 * The recorder stops a process's threads. A thread of its own copies the memory, after which the
 * process goes on, and then searches the copy. Each function takes a capture without scans. */
#ifndef VIGIL_CAPTURE_LEAKS_SCANS_H
#define VIGIL_CAPTURE_LEAKS_SCANS_H

#include "capture/tasks/tree.h"
#include "wire/messages.h"

/* NULL unless lost memory is wanted. */
struct scans *scans_new(const struct capture *capture);
void scans_delete(struct capture *capture);

void scans_on_leaving(struct capture *capture, struct thread *thread,
                      const struct leaving_message *message);
void scans_ask_of_all(struct capture *capture);
/* Records that a process has ended unscanned, if it has. */
void scans_on_end(struct capture *capture, struct process *process, int64_t time);

/* Once a round. If the first is true it has stopped threads, whose last messages must be handled
 * before the second. */
bool scans_stop_threads(struct capture *capture);
void scans_tend(struct capture *capture);
bool scans_are_under_way(const struct capture *capture);

#endif
