/* Follows each command to its end. A callback reports it, so that a crash keeps what had finished.
 * Callbacks can come late, though, so each call that waits also reports what it finds done. The
 * recorder takes the first of two reports. */
#include "agent/gpu/opencl.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { POOL_SIZE = 16 << 10, MAX_YIELDS = 10000 };

/* It holds one reference to its event, and is in its queue's list until that is released. */
struct command {
    struct command *older, *newer;
    struct queue *queue;
    cl_event event;
    uint64_t id;
    unsigned users; /* the callback, and whoever else is looking at the event */
    _Atomic bool is_reported;
};

static _Atomic uint64_t last_id;

/* From the kernel, so that the program's heap profile does not show them. */
static void add_spares(struct queue *queue)
{
    struct command *pool = (void *)syscall(SYS_mmap, NULL, POOL_SIZE, PROT_READ | PROT_WRITE,
                                           MAP_PRIVATE | MAP_ANONYMOUS, -1L, 0L);

    for (size_t i = 0; pool != MAP_FAILED && i < POOL_SIZE / sizeof *pool; i++) {
        pool[i].newer = queue->spare;
        queue->spare = &pool[i];
    }
}

static struct command *command_add(struct queue *queue, cl_event event, uint64_t id)
{
    pthread_mutex_lock(&queue->lock);
    if (!queue->spare)
        add_spares(queue);

    struct command *command = queue->spare;

    if (command) {
        queue->spare = command->newer;
        *command = (struct command){queue->newest, NULL, queue, event, id, 1};
        *(queue->newest ? &queue->newest->newer : &queue->oldest) = command;
        queue->newest = command;
    }
    pthread_mutex_unlock(&queue->lock);
    return command;
}

static void command_let_go(struct command *command)
{
    struct queue *queue = command->queue;

    pthread_mutex_lock(&queue->lock);

    const bool was_last = --command->users == 0;

    pthread_mutex_unlock(&queue->lock);
    if (!was_last)
        return;
    next.clReleaseEvent(command->event);
    pthread_mutex_lock(&queue->lock);
    *(command->older ? &command->older->newer : &queue->oldest) = command->newer;
    *(command->newer ? &command->newer->older : &queue->newest) = command->older;
    command->newer = queue->spare;
    queue->spare = command;
    pthread_mutex_unlock(&queue->lock);
}

static int64_t read_time(cl_event event, cl_profiling_info which)
{
    cl_ulong time = 0;

    return next.clGetEventProfilingInfo(event, which, sizeof time, &time, NULL) == CL_SUCCESS
               ? (int64_t)time
               : 0;
}

static void report(struct command *command, cl_int state)
{
    struct gpu_message message = {.plugin = PLUGIN_OPENCL, .news = GPU_DONE, .id = command->id};

    if (command->is_reported)
        return;
    if (state == CL_COMPLETE) {
        message.times.queued = read_time(command->event, CL_PROFILING_COMMAND_QUEUED);
        message.times.start = read_time(command->event, CL_PROFILING_COMMAND_START);
        message.times.end = read_time(command->event, CL_PROFILING_COMMAND_END);
    }
    host->send(&message, NULL);
    command->is_reported = true;
}

static void on_complete(cl_event event, cl_int state, void *command)
{
    (void)event;
    report(command, state);
    command_let_go(command);
}

/* The first unreported command after `after`, which may be NULL. Let go of it afterwards. */
static struct command *take_unreported(struct queue *queue, const struct command *after)
{
    pthread_mutex_lock(&queue->lock);

    struct command *command = after ? after->newer : queue->oldest;

    while (command && (command->is_reported || !command->users))
        command = command->newer;
    if (command)
        command->users++;
    pthread_mutex_unlock(&queue->lock);
    return command;
}

void queue_sweep(struct queue *queue)
{
    for (struct command *command = queue ? take_unreported(queue, NULL) : NULL, *following; command;
         command = following) {
        cl_int state = CL_QUEUED;

        next.clGetEventInfo(command->event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state,
                            NULL);
        if (state <= CL_COMPLETE)
            report(command, state);
        following = state <= CL_COMPLETE ? take_unreported(queue, command) : NULL;
        command_let_go(command);
    }
}

void launch_begin(struct launch *launch, cl_command_queue handle, cl_event *event)
{
    *launch = (struct launch){queue_for_launch(handle), event};
    if (launch->queue && !event)
        launch->event = &launch->own_event;
    launch->began = clock_now();
}

bool launch_returned(struct launch *launch, cl_int status)
{
    launch->host_time = clock_now() - launch->began;
    return launch->queue && status == CL_SUCCESS && *launch->event;
}

void launch_report(struct launch *launch)
{
    cl_event event = *launch->event;
    const uint64_t id = ++last_id;

    launch->work.device_key = launch->work.stream = launch->queue->number;
    host->send_call(PLUGIN_OPENCL, id);
    host->send(&(struct gpu_message){.plugin = PLUGIN_OPENCL,
                                     .news = GPU_RETURNED,
                                     .id = id,
                                     .call = {launch->began, launch->host_time},
                                     .work = launch->work},
               launch->name);
    if (event != launch->own_event)
        next.clRetainEvent(event);

    struct command *command = command_add(launch->queue, event, id);

    if (!command)
        next.clReleaseEvent(event);
    else if (next.clSetEventCallback(event, CL_COMPLETE, on_complete, command) != CL_SUCCESS)
        on_complete(event, CL_COMPLETE, command);
    if (launch->is_blocking)
        queue_sweep(launch->queue);
}

static cl_int finish(cl_command_queue handle)
{
    const cl_int status = next.clFinish(handle);

    queue_sweep(queue_find(handle));
    return status;
}

static cl_int wait_for_events(cl_uint count, const cl_event *events)
{
    const cl_int status = next.clWaitForEvents(count, events);

    for (cl_uint i = 0; status == CL_SUCCESS && i < count; i++)
        queue_sweep(queue_of_event(events[i]));
    return status;
}

/* The command that holds the event, or NULL once none does. Let go of it afterwards. */
static struct command *take_holder(struct queue *queue, cl_event event)
{
    for (int tries = 0; queue && tries < MAX_YIELDS; tries++, sched_yield()) {
        pthread_mutex_lock(&queue->lock);

        struct command *command = queue->newest;

        while (command && command->event != event)
            command = command->older;

        const bool is_releasing = command && !command->users;

        if (command && !is_releasing)
            command->users++;
        pthread_mutex_unlock(&queue->lock);
        if (!is_releasing)
            return command;
    }
    return NULL;
}

static cl_int get_event_info(cl_event event, cl_event_info name, size_t room, void *value,
                             size_t *size)
{
    struct command *holder = name == CL_EVENT_REFERENCE_COUNT && value
                                 ? take_holder(queue_of_event(event), event)
                                 : NULL;
    const cl_int status = next.clGetEventInfo(event, name, room, value, size);

    if (holder) {
        if (status == CL_SUCCESS)
            --*(cl_uint *)value;
        command_let_go(holder);
    }
    return status;
}

void commands_hook(cl_icd_dispatch *layer)
{
    layer->clFinish = finish;
    layer->clWaitForEvents = wait_for_events;
    layer->clGetEventInfo = get_event_info;
}
