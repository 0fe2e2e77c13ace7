/* Runs another program as a filter, clear of whatever is profiling Vigil itself: it inherits no
 * preload and no profiler's variables, and SIGPROF cannot reach it. */
#ifndef VIGIL_REPORT_SVG_TOOL_H
#define VIGIL_REPORT_SVG_TOOL_H

#include "base/buffer.h"
#include "base/error.h"

#include <sys/types.h>

struct tool {
    const char *name;
    pid_t pid;
    int output, complaints;
    int64_t time_limit, deadline;
    size_t most_output; /* 64 MiB, unless it is changed before tool_finish() */
};

/* Looks for argv[0], which must outlive the tool, on PATH. False with errno if it cannot start. */
bool tool_start(struct tool *tool, char *const argv[], const struct buffer *input,
                int64_t time_limit);
/* Adds its output to `output` and reaps it. Past the time limit, kills it. */
bool tool_finish(struct tool *tool, struct buffer *output, struct error *error);

#endif
