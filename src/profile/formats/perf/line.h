/* The lines of `perf script`. A sample is a heading, and then its frames from the leaf:
 *
 *     COMMAND [PID/]TID [CPU] TIME: PERIOD EVENT: [a frame, if there is no call graph]
 *             ADDRESS SYMBOL+0xOFFSET (MODULE, or "inlined")
 *       FILE:LINE
 *
 * Most fields are optional, and commands and symbols may hold spaces. */
#ifndef VIGIL_PROFILE_FORMATS_PERF_LINE_H
#define VIGIL_PROFILE_FORMATS_PERF_LINE_H

#include <stdbool.h>
#include <stdint.h>

/* Part of a text. It is empty where the line lacks the field. */
struct span {
    const char *start, *end;
};

struct perf_heading {
    struct span command, event, rest; /* the event without its PMU and modifiers */
    int64_t pid, tid, period;         /* -1 if not given */
    double time;                      /* likewise */
};

struct perf_frame {
    uint64_t address;
    struct span symbol, module, file;
    uint32_t line;
    bool is_inlined;
};

static inline int span_length(struct span span)
{
    return (int)(span.end - span.start);
}

bool span_is(struct span span, const char *text);
/* The line at `*text` without the spaces around it. Moves `*text` past it. */
struct span span_next_line(const char **text);

bool perf_parse_heading(struct span line, struct perf_heading *heading);
bool perf_parse_frame(struct span line, struct perf_frame *frame);
/* Adds to the frame of the line before. */
bool perf_parse_source(struct span line, struct perf_frame *frame);

#endif
