/* Runs another program as a filter, clear of whatever is profiling Vigil itself: it inherits no
 * preload and no profiler's variables, and SIGPROF cannot reach it. */
#ifndef VIGIL_REPORT_TOOL_H
#define VIGIL_REPORT_TOOL_H

#include "base/buffer.h"
#include "base/error.h"

#include <sys/types.h>

struct tool {
    const char *name;
    pid_t pid;
    int output, complaints;
    int64_t time_limit, deadline;
    size_t most_output; /* 64 MiB, unless it is changed before tool_finish() */
    int feed;           /* -1 once it has all its input */
};

/* Looks for argv[0], which must outlive the tool, on PATH. False with errno if it cannot start.
 * With no `input`, it waits to be fed. */
bool tool_start(struct tool *tool, char *const argv[], const struct buffer *input,
                int64_t time_limit);
/* Never waits, so all of the input must fit in a socket's buffer: about 200 KB. */
void tool_feed(struct tool *tool, const struct buffer *input);
/* The time limit counts from here. */
void tool_end_input(struct tool *tool, int64_t time_limit);
/* Adds its output to `output` and reaps it. Past the time limit, kills it. */
bool tool_finish(struct tool *tool, struct buffer *output, struct error *error);

#endif
