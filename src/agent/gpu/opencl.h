/* The OpenCL plug-in: a layer between the ICD loader and the drivers. It turns profiling on in each
 * queue, gives each command an event, and hides both from the program. */
#ifndef VIGIL_AGENT_GPU_OPENCL_H
#define VIGIL_AGENT_GPU_OPENCL_H

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include "agent/gpu/plugin.h"

#include <CL/cl_icd.h>
#include <pthread.h>

enum { MAX_QUEUE_PROPERTIES = 32 };

/* Never freed, because events outlive their queue. A new queue at the same address takes it over.
 */
struct queue {
    cl_command_queue handle;
    struct queue *next_in_bucket;
    uint32_t number;
    _Atomic uint32_t named_in; /* the recording that knows its device */
    bool hides_profiling;
    /* The list that the program gave, if the driver got another. */
    bool has_own_list;
    size_t list_size;
    cl_queue_properties list[MAX_QUEUE_PROPERTIES];

    /* Never held during a call of the driver. */
    pthread_mutex_t lock;
    struct command *oldest, *newest, *spare;
};

/* The layer below, or the drivers. */
extern cl_icd_dispatch next;

/* opencl_queues.c */
void queues_hook(cl_icd_dispatch *layer);
/* NULL if the queue is unknown. */
struct queue *queue_find(cl_command_queue handle);
struct queue *queue_of_event(cl_event event);
/* Also finds a queue that was made behind the layer's back, and names its device to the recorder.
 * NULL for a handle that is no queue, and while nothing is recorded. */
struct queue *queue_for_launch(cl_command_queue handle);
void queues_each(void (*visit)(struct queue *queue));

/* opencl_commands.c */
struct launch {
    struct queue *queue; /* NULL if the call is only passed on */
    cl_event *event;     /* what to give the driver */
    cl_event own_event;
    int64_t began, host_time;
    /* For the caller to fill in. */
    struct gpu_work work;
    const char *name;
    bool is_blocking;
};

void commands_hook(cl_icd_dispatch *layer);
void launch_begin(struct launch *launch, cl_command_queue handle, cl_event *event);
/* Whether the call succeeded and is recorded. If so, describe the work and call launch_report. */
bool launch_returned(struct launch *launch, cl_int status);
void launch_report(struct launch *launch);
/* Reports the finished commands at the front of the queue, whose callbacks may come late. */
void queue_sweep(struct queue *queue);

/* opencl_enqueue.c */
void enqueue_hook(cl_icd_dispatch *layer);

#endif
