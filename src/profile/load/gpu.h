/* The GPU's work in a run, whatever the API. The totals are held in memory. The operations, of
 * which there may be millions, are read from the recording one at a time. */
#ifndef VIGIL_PROFILE_LOAD_GPU_H
#define VIGIL_PROFILE_LOAD_GPU_H

#include "base/array.h"
#include "base/map.h"
#include "recording/record.h"

enum { RUN_MAX_GPU_ACTIVITIES = 256 };

struct run;

struct gpu_device {
    const char *name;
    enum gpu_api api;
    int64_t ordinal;
    int64_t calls;
    int64_t busy;        /* how long at least one operation ran */
    int64_t first, last; /* the start of its first operation, and the end of its last */
};

struct gpu_stream {
    size_t device, process; /* indexes */
    int64_t number;
    const char *label; /* the number, as the samples' `stream` label has it */
    int64_t calls, time;
    /* The time of its operations in each of the timeline's buckets, by enum gpu_kind. They add up
     * to more than a bucket's length where operations overlap. NULL for an idle stream, and after
     * the first RUN_MAX_GPU_ACTIVITIES busy ones. */
    int64_t (*activity)[GPU_KIND_LIMIT];
};

/* A kernel, or a kind of transfer such as memcpyHtoD. */
struct gpu_method {
    const char *name, *system_name;
    enum gpu_kind kind;
    int64_t calls, time, longest, bytes;
    int64_t instructions, counted_calls;
};

struct run_gpu {
    ARRAY(struct gpu_device) devices;
    ARRAY(struct gpu_stream) streams;
    ARRAY(struct gpu_method) methods; /* in order of first sight */
    int64_t calls, time;

    /* Private. */
    struct reader *reader;
    struct map sites, streams_by_id;
};

struct gpu_operation {
    const struct gpu_method *method;
    const struct gpu_stream *stream;
    size_t thread;               /* the index of the one that launched it */
    const char *phase;           /* in which it was launched, or NULL */
    int64_t launched, host_time; /* the call that launched it */
    int64_t start, end;          /* on the device, by the run's clock */
    int64_t bytes, grid[3], block[3], graph;
    int64_t instructions; /* -1 if they were not counted */
};

/* Visits every operation, in the order in which they were reported, which is roughly that of their
 * ends. Operations of one stream can overlap. It may be called again, but not from `visit`. */
void run_each_gpu_operation(const struct run *run,
                            void (*visit)(const struct gpu_operation *operation, void *context),
                            void *context);

#endif
