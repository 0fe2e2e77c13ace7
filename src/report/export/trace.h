/* A recording as a Chrome trace, which Perfetto opens: each thread's sampled stacks and states, the
 * phases, the GPU's streams, and counters of heap and resident memory. */
#ifndef VIGIL_REPORT_EXPORT_TRACE_H
#define VIGIL_REPORT_EXPORT_TRACE_H

#include "base/buffer.h"
#include "base/error.h"

enum { TRACE_DEFAULT_SLICES = 500000, TRACE_MOST_SLICES = 5000000 };

/* Of more than `limit` slices the longest are kept, so each still has its callers. */
struct trace_budget {
    size_t limit;
    size_t dropped;          /* filled in */
    int64_t longest_dropped; /* likewise, in nanoseconds */
};

/* `recording` is the folder of segments. */
bool trace_write(const char *recording, struct trace_budget *budget, struct buffer *out,
                 struct error *error);

#endif
