/* What the agent does for a GPU plug-in. A plug-in is a library that a GPU's runtime loads; it is
 * of the same build as the agent, and reaches it through this one symbol. */
#ifndef VIGIL_AGENT_GPU_HOST_H
#define VIGIL_AGENT_GPU_HOST_H

#include "wire/gpu.h"

#define GPU_HOST_SYMBOL "vigil_gpu_host"

/* Reports what has finished. With `is_abrupt` it must be async-signal-safe. */
typedef void gpu_flush(bool is_abrupt);

/* Each function keeps errno, and does nothing while no GPU profile is recorded. */
struct gpu_host {
    uint64_t magic; /* SHARED_MAGIC */
    /* 0 while no GPU profile is recorded. When it changes, the recorder knows no device. */
    uint32_t (*recording)(void);
    bool (*wants_instructions)(void);
    /* Sends the calling thread's stack. */
    void (*send_call)(enum plugin plugin, uint64_t id);
    /* Fills in the head. `text` may be NULL. */
    void (*send)(const struct gpu_message *message, const char *text);
    /* `flush` is called by vigil_stop and _exit. */
    void (*on_leaving)(enum plugin plugin, gpu_flush *flush);
};

#endif
