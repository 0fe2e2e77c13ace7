/* Gathers a trace's tracks, slices and counters in bounded memory, and writes them as JSON. */
#ifndef VIGIL_REPORT_EXPORT_TRACE_FILE_H
#define VIGIL_REPORT_EXPORT_TRACE_FILE_H

#include "base/array.h"
#include "report/export/trace.h"

/* Its texts must last until the file is written. Slices of one track must nest. */
struct trace_slice {
    int64_t start, end;
    const char *name, *category;
    uint32_t track, depth;
    int64_t bytes; /* moved or allocated; 0 if there is nothing to say */
};

struct trace_track {
    int64_t pid, tid;
    char *name;
};

struct trace_point {
    const char *counter;
    int64_t time, bytes;
};

struct trace_process {
    int64_t pid;
    const char *name;
};

/* A zeroed one with a budget is empty. */
struct trace_file {
    struct trace_budget *budget;
    ARRAY(struct trace_process) processes; /* The first has the counters. */
    ARRAY(struct trace_track) tracks;
    ARRAY(struct trace_slice) slices;
    ARRAY(struct trace_point) points;
};

/* Takes `name`. A `tid` of 0 is for a track that is no thread. */
uint32_t trace_add_track(struct trace_file *file, int64_t pid, int64_t tid, char *name);
void trace_add_slice(struct trace_file *file, struct trace_slice slice);
void trace_file_write(struct trace_file *file, const char *command, struct buffer *out);
void trace_file_free(struct trace_file *file);

#endif
