/* Joins what the GPU plug-ins report into operations with stacks, and explains what is missing. */
#ifndef VIGIL_CAPTURE_ACCOUNTS_GPU_H
#define VIGIL_CAPTURE_ACCOUNTS_GPU_H

#include "capture/tasks/tree.h"
#include "wire/gpu.h"

/* What is known of one API over the whole tree. */
struct gpu_evidence {
    char user[NAME_SIZE]; /* the first process that loaded its library, or "" */
    bool has_runtime;     /* libcudart was loaded */
    bool is_ready, lacks_device, is_explained;
    int64_t operations, untimed, dropped, unreported, without_stack;
    int64_t uncounted; /* kernels without instructions */
};

struct gpu {
    struct gpu_evidence apis[PLUGIN_LIMIT];
    bool has_agent;
    struct intern_table names;
    ARRAY(const char *) readable_names; /* by name */
    struct arena arena;
    struct map hidden_modules;
    char text[GPU_MAX_TEXT + 1];
};

/* NULL unless a GPU profile is wanted. */
struct gpu *gpu_new(const struct capture *capture);
void gpu_delete(struct gpu *gpu);

/* These two return false for a message that makes no sense. */
bool gpu_on_call(struct capture *capture, struct thread *thread,
                 const struct stack_message *message, const void *tail, int64_t time);
bool gpu_on_news(struct capture *capture, struct process *process,
                 const struct gpu_message *message, const void *tail, int64_t time);
/* Vigil's own code, and the parts of CUDA through which its callback is reached. */
bool gpu_hides(struct gpu *gpu, struct process *process, uint64_t address);
/* At the end of an image. */
void gpu_forget(struct capture *capture, struct process *process, int64_t time);

/* gpu_warnings.c */
void gpu_note_module(struct capture *capture, const struct process *process, const char *path);
/* After the last image has ended. */
void gpu_explain(struct capture *capture);

#endif
