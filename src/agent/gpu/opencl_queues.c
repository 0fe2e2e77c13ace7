/* Every queue is made with profiling on, and answers questions as the program made it. */
#include "agent/gpu/opencl.h"

#include <stdlib.h>
#include <string.h>

enum { BUCKETS = 1021, MAX_DEVICES = 64, MAX_NESTING = 8 };

static struct queue *_Atomic buckets[BUCKETS];
static _Atomic uint32_t queues_made;

static struct queue *_Atomic *bucket_of(cl_command_queue handle)
{
    return &buckets[(uintptr_t)handle % BUCKETS];
}

struct queue *queue_find(cl_command_queue handle)
{
    struct queue *queue = *bucket_of(handle);

    while (queue && queue->handle != handle)
        queue = queue->next_in_bucket;
    return queue;
}

struct queue *queue_of_event(cl_event event)
{
    cl_command_queue handle = NULL;

    next.clGetEventInfo(event, CL_EVENT_COMMAND_QUEUE, sizeof(cl_command_queue), &handle, NULL);
    return queue_find(handle);
}

void queues_each(void (*visit)(struct queue *queue))
{
    for (size_t i = 0; i < BUCKETS; i++)
        for (struct queue *queue = buckets[i]; queue; queue = queue->next_in_bucket)
            visit(queue);
}

static struct queue *queue_add(cl_command_queue handle, bool hides_profiling)
{
    struct queue *queue = queue_find(handle);
    const bool is_new = !queue;

    if (!handle || (is_new && !(queue = calloc(1, sizeof *queue))))
        return NULL;
    queue->number = ++queues_made;
    queue->named_in = 0;
    queue->hides_profiling = hides_profiling;
    queue->has_own_list = false;
    if (is_new) {
        queue->handle = handle;
        pthread_mutex_init(&queue->lock, NULL);
        queue->next_in_bucket = *bucket_of(handle);
        while (!atomic_compare_exchange_weak(bucket_of(handle), &queue->next_in_bucket, queue))
            continue;
    }
    return queue;
}

/* The place in its platform's list, which is the same in every process. */
static uint32_t find_ordinal(cl_device_id device)
{
    cl_device_id all[MAX_DEVICES];
    cl_platform_id platform = NULL;
    cl_uint count = 0;

    next.clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform, NULL);
    next.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, MAX_DEVICES, all, &count);
    for (size_t depth = 0; device && depth < MAX_NESTING; depth++) {
        cl_device_id parent = NULL;

        for (uint32_t i = 0; i < count && i < MAX_DEVICES; i++)
            if (all[i] == device)
                return i;
        next.clGetDeviceInfo(device, CL_DEVICE_PARENT_DEVICE, sizeof(cl_device_id), &parent, NULL);
        device = parent;
    }
    return 0;
}

static void name_device(const struct queue *queue)
{
    cl_device_id device = NULL;
    char name[256] = "";

    if (next.clGetCommandQueueInfo(queue->handle, CL_QUEUE_DEVICE, sizeof(cl_device_id), &device,
                                   NULL) != CL_SUCCESS)
        return;
    next.clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name - 1, name, NULL);
    plugin_name_device(queue->number, find_ordinal(device), name);
}

struct queue *queue_for_launch(cl_command_queue handle)
{
    const uint32_t recording = host->recording();
    struct queue *queue = recording ? queue_find(handle) : NULL;

    if (recording && !queue)
        queue = queue_add(handle, false);
    if (queue && queue->named_in != recording) {
        name_device(queue);
        queue->named_in = recording;
    }
    return queue;
}

static cl_command_queue create(cl_context context, cl_device_id device,
                               cl_command_queue_properties properties, cl_int *status)
{
    cl_command_queue handle =
        next.clCreateCommandQueue(context, device, properties | CL_QUEUE_PROFILING_ENABLE, status);
    const bool hides_profiling = handle && !(properties & CL_QUEUE_PROFILING_ENABLE);

    if (!handle)
        handle = next.clCreateCommandQueue(context, device, properties, status);
    queue_add(handle, hides_profiling);
    return handle;
}

/* False if the list is to stay as it is. `length` counts the words of `given`. */
static bool add_profiling(const cl_queue_properties *given, cl_queue_properties *changed,
                          size_t *length)
{
    bool has_bits = false;
    size_t at = 0;

    for (; given && given[at]; at += 2) {
        const bool is_bits = given[at] == CL_QUEUE_PROPERTIES;

        if (at + 5 > MAX_QUEUE_PROPERTIES ||
            (is_bits && (given[at + 1] & (CL_QUEUE_PROFILING_ENABLE | CL_QUEUE_ON_DEVICE))))
            return false;
        changed[at] = given[at];
        changed[at + 1] = given[at + 1] | (is_bits ? CL_QUEUE_PROFILING_ENABLE : 0);
        has_bits |= is_bits;
    }
    *length = given ? at + 1 : 0;
    if (!has_bits) {
        changed[at++] = CL_QUEUE_PROPERTIES;
        changed[at++] = CL_QUEUE_PROFILING_ENABLE;
    }
    changed[at] = 0;
    return true;
}

static cl_command_queue create_with_properties(cl_context context, cl_device_id device,
                                               const cl_queue_properties *given, cl_int *status)
{
    cl_queue_properties changed[MAX_QUEUE_PROPERTIES];
    size_t length = 0;
    cl_command_queue handle =
        add_profiling(given, changed, &length)
            ? next.clCreateCommandQueueWithProperties(context, device, changed, status)
            : NULL;
    const bool is_changed = handle;

    if (!handle)
        handle = next.clCreateCommandQueueWithProperties(context, device, given, status);

    struct queue *queue = queue_add(handle, is_changed);

    if (queue && is_changed) {
        queue->has_own_list = true;
        queue->list_size = length * sizeof *given;
        if (given)
            memcpy(queue->list, given, queue->list_size);
    }
    return handle;
}

static cl_int get_queue_info(cl_command_queue handle, cl_command_queue_info name, size_t room,
                             void *value, size_t *size)
{
    const struct queue *queue = queue_find(handle);

    /* A driver from before OpenCL 3 refuses the question. */
    if (queue && queue->has_own_list && name == CL_QUEUE_PROPERTIES_ARRAY &&
        next.clGetCommandQueueInfo(handle, name, 0, NULL, &(size_t){0}) == CL_SUCCESS) {
        if (value && room < queue->list_size)
            return CL_INVALID_VALUE;
        if (value)
            memcpy(value, queue->list, queue->list_size);
        if (size)
            *size = queue->list_size;
        return CL_SUCCESS;
    }

    const cl_int status = next.clGetCommandQueueInfo(handle, name, room, value, size);

    if (status == CL_SUCCESS && value && name == CL_QUEUE_PROPERTIES && queue &&
        queue->hides_profiling)
        *(cl_command_queue_properties *)value &= ~(cl_bitfield)CL_QUEUE_PROFILING_ENABLE;
    return status;
}

static cl_int get_profiling_info(cl_event event, cl_profiling_info name, size_t room, void *value,
                                 size_t *size)
{
    const struct queue *queue = queue_of_event(event);

    return queue && queue->hides_profiling
               ? CL_PROFILING_INFO_NOT_AVAILABLE
               : next.clGetEventProfilingInfo(event, name, room, value, size);
}

void queues_hook(cl_icd_dispatch *layer)
{
    layer->clCreateCommandQueue = create;
    layer->clCreateCommandQueueWithProperties = create_with_properties;
    layer->clGetCommandQueueInfo = get_queue_info;
    layer->clGetEventProfilingInfo = get_profiling_info;
}
