/* Each process's command line, and the title that it gives itself by writing over it. Both are
 * masked and bounded before they are kept. */
#ifndef VIGIL_CAPTURE_TASKS_COMMAND_LINES_H
#define VIGIL_CAPTURE_TASKS_COMMAND_LINES_H

#include "capture/tasks/tree.h"

enum { LONGEST_COMMAND_LINE = 1024, LONGEST_TITLE = 128 };

/* From the agent, since a short process is gone before it can be read. Each argument ends in NUL.
 */
void command_line_set(struct capture *capture, struct process *process, const void *arguments,
                      size_t size);
/* Reads those that are due. Every exec from before `now` must have been handled. */
void command_lines_poll(struct capture *capture, int64_t now);

/* The arguments as one masked text of at most `limit` bytes, which the caller frees. */
char *command_line_text(struct buffer *arguments, size_t limit);
/* How much of `title` to keep, now that the process has changed it to `next`; 0 for none. */
size_t title_lasting_part(const char *title, const char *next);

#endif
