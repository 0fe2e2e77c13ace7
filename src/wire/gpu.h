/* What the GPU plug-ins tell the recorder. A launch is three messages with one id: its stack
 * (MESSAGE_GPU_CALL, a stack_message), the return of the call, and each operation that it caused.
 * OpenCL knows what the work is when the call returns, and CUDA only when it is done. */
#ifndef VIGIL_WIRE_GPU_H
#define VIGIL_WIRE_GPU_H

#include "wire/messages.h"

/* Relative to the folder of libvigil.so. */
#define OPENCL_PLUGIN_NAME "libvigil-opencl.so"
#define CUDA_PLUGIN_NAME "libvigil-cuda.so"

enum { GPU_MAX_TEXT = 16 << 10 };

/* The bits of shared_header.gpu. */
enum { GPU_TRACE = 1, GPU_COUNT_INSTRUCTIONS = 2 };

/* These two have the values of the recording's gpu_api and gpu_kind. */
enum plugin { PLUGIN_OPENCL, PLUGIN_CUDA, PLUGIN_LIMIT };
enum work_kind { WORK_KERNEL, WORK_COPY, WORK_FILL, WORK_OTHER };

enum gpu_news {
    GPU_READY,
    GPU_NO_DEVICE, /* The program looked for one in vain. */
    GPU_WARNING,   /* The text is for the user. */
    GPU_DROPPED,   /* `id` operations were not reported. */
    GPU_DEVICE,    /* The text names the device with the key `id`. */
    GPU_RETURNED,
    GPU_DONE,
};

struct gpu_work {
    uint32_t kind, device_key, stream, graph;
    uint64_t bytes;
    uint64_t grid[3];
    uint32_t block[3];
};

/* A text follows: where there is `work`, its name. */
struct gpu_message {
    struct message head;
    uint32_t plugin, news;
    uint64_t id;
    union {
        uint32_t ordinal;
        struct {
            int64_t began, host_time;
            int64_t instructions; /* plus one; 0 if they were not counted */
            uint32_t has_failed;
        } call;
        /* OpenCL's are by the device's clock, and CUDA's by the host's. All are 0 for an operation
         * that failed, did not finish or was not timed. */
        struct {
            int64_t queued, start, end;
        } times;
    };
    struct gpu_work work;
};

#endif
