/* A launch waits here, under its id, for its operations. OpenCL reports exactly one. A CUDA call
 * can cause none or many, so those launches are kept in two generations, and the older is dropped
 * when the newer is full. */
#include "capture/accounts/gpu.h"

#include "base/file.h"
#include "base/text/demangle.h"
#include "base/text/escape.h"
#include "capture/accounts/device_clock.h"
#include "capture/stacks/message_stacks.h"
#include "capture/stacks/stacks.h"

#define LATEST_TIME (INT64_C(1) << 62)
#define LARGEST_AMOUNT (INT64_C(1) << 56)

enum { MAX_NAMES = 100000, MAX_EARLY = 1 << 16, MAX_DEVICES = 1 << 20 };

_Static_assert((int)PLUGIN_CUDA == GPU_API_CUDA && (int)WORK_OTHER == GPU_OTHER,
               "the wire and the recording must number these alike");

static const size_t generation_sizes[PLUGIN_LIMIT] = {
    [PLUGIN_OPENCL] = 1 << 22, [PLUGIN_CUDA] = 1 << 17};

struct operation {
    struct gpu_work work;
    uint32_t name;
    int64_t duration, end;
};

struct launch {
    int64_t thread, stack, labels;
    int64_t called, host_time, instructions;
    bool has_returned, has_operations;
    bool expects_one; /* operation, no more and no less */
    /* OpenCL's one, which has no times yet; or CUDA's that came before the call returned. */
    uint32_t count;
    struct operation *operations;
};

struct device {
    uint32_t ordinal, name;
    struct device_clock clock;
};

struct process_api {
    struct map launches[2]; /* the newer first */
    struct map devices, streams;
};

struct process_gpu {
    struct process_api apis[PLUGIN_LIMIT];
    struct intern_table site_keys;
    ARRAY(int64_t) sites;
};

/* A plug-in's messages from one process. */
struct source {
    struct capture *capture;
    struct process *process;
    enum plugin plugin;
    struct process_api *api;
    struct gpu_evidence *evidence;
};

struct gpu *gpu_new(const struct capture *capture)
{
    return capture_wants(capture, PROFILE_GPU) ? NEW(struct gpu) : NULL;
}

void gpu_delete(struct gpu *gpu)
{
    if (!gpu)
        return;
    intern_free(&gpu->names);
    ARRAY_FREE(gpu->readable_names);
    arena_free(&gpu->arena);
    map_free(&gpu->hidden_modules);
    free(gpu);
}

static struct source source_of(struct capture *capture, struct process *process, enum plugin plugin)
{
    process->gpu = process->gpu ? process->gpu : NEW(struct process_gpu);
    return (struct source){capture, process, plugin, &process->gpu->apis[plugin],
                           &capture->gpu->apis[plugin]};
}

static uint32_t add_name(struct gpu *gpu, const char *name)
{
    uint32_t index;

    if (intern_find(&gpu->names, name, strlen(name), &index))
        return index;
    index = intern_text(&gpu->names, gpu->names.entries.count < MAX_NAMES ? name : FRAME_LOST);
    if (index == gpu->readable_names.count) {
        const char *readable = demangle(interned_bytes(&gpu->names, index), &gpu->arena);

        ARRAY_PUSH(gpu->readable_names, readable);
    }
    return index;
}

static struct device *find_device(const struct source *source, uint32_t key)
{
    struct device *device = map_get_pointer(&source->api->devices, key);

    if (!device) {
        device = NEW(struct device);
        device->ordinal = source->plugin == PLUGIN_CUDA ? key : 0;
        device->name = add_name(source->capture->gpu, "unnamed device");
        map_put_pointer(&source->api->devices, key, device);
    }
    return device;
}

static int64_t find_stream(const struct source *source, const struct gpu_work *work)
{
    const uint64_t key = pair_key(work->device_key, work->stream);
    int64_t id = (int64_t)map_get(&source->api->streams, key);

    if (!id) {
        const struct device *device = find_device(source, work->device_key);

        id = writer_define(
            source->capture->writer,
            &(struct record){
                RECORD_GPU_STREAM,
                .gpu_stream = {0, source->process->record.id, source->plugin, device->ordinal,
                               work->stream,
                               interned_bytes(&source->capture->gpu->names, device->name)}});
        map_put(&source->api->streams, key, (uint64_t)id);
    }
    return id;
}

static int64_t find_site(const struct source *source, const struct launch *launch,
                         const struct operation *operation)
{
    struct capture *capture = source->capture;
    struct process_gpu *own = source->process->gpu;
    const int64_t key[] = {launch->thread, launch->stack, launch->labels, operation->work.kind,
                           operation->name};
    const uint32_t index = intern(&own->site_keys, key, sizeof key);

    if (index == own->sites.count) {
        const char *name = capture->gpu->readable_names.items[operation->name];
        struct record site = {RECORD_GPU_SITE,
                              .gpu_site = {0, launch->thread,
                                           stacks_add_name(capture->stacks, launch->stack, name),
                                           launch->labels, operation->work.kind, name,
                                           interned_bytes(&capture->gpu->names, operation->name)}};

        ARRAY_PUSH(own->sites, writer_define(capture->writer, &site));
    }
    return own->sites.items[index];
}

/* The call's own time and count go to its first operation, so that columns can be summed. */
static void record_operation(const struct source *source, struct launch *launch,
                             const struct operation *operation)
{
    const struct gpu_work *work = &operation->work;
    const int64_t start = MAX(operation->end - operation->duration, launch->called);
    const bool is_first = !launch->has_operations;
    struct record record = {
        RECORD_GPU, start + operation->duration,
        .gpu = {find_site(source, launch, operation), find_stream(source, work),
                operation->duration, start - launch->called, is_first ? launch->host_time : 0,
                (int64_t)MIN(work->bytes, (uint64_t)LARGEST_AMOUNT), .graph = work->graph,
                .instructions = is_first && work->kind == WORK_KERNEL ? launch->instructions : 0}};

    for (size_t i = 0; i < 3; i++) {
        record.gpu.grid[i] = (int64_t)MIN(work->grid[i], (uint64_t)LARGEST_AMOUNT);
        record.gpu.block[i] = work->block[i];
    }
    launch->has_operations = source->process->has_records = true;
    source->evidence->operations++;
    source->evidence->uncounted += work->kind == WORK_KERNEL && !record.gpu.instructions;
    capture_add(source->capture, record);
}

static void keep_operation(struct launch *launch, const struct operation *operation)
{
    launch->operations = xrealloc(launch->operations, launch->count + 1, sizeof *operation);
    launch->operations[launch->count++] = *operation;
}

static void record_early_operations(const struct source *source, struct launch *launch)
{
    if (source->plugin != PLUGIN_CUDA)
        return;
    for (size_t i = 0; i < launch->count; i++)
        record_operation(source, launch, &launch->operations[i]);
    launch->count = 0;
}

static void free_launch(const struct source *source, struct launch *launch)
{
    if (!launch)
        return;
    record_early_operations(source, launch);
    free(launch->operations);
    free(launch);
}

static void drop_generation(const struct source *source, struct map *launches)
{
    MAP_EACH (entry, *launches) {
        struct launch *launch = (void *)(uintptr_t)entry->value;

        record_early_operations(source, launch);
        source->evidence->unreported += launch->expects_one && !launch->has_operations;
        free_launch(source, launch);
    }
    map_free(launches);
}

static struct launch *find_launch(const struct source *source, uint64_t id)
{
    struct launch *launch = map_get_pointer(&source->api->launches[0], id);

    return launch ? launch : map_get_pointer(&source->api->launches[1], id);
}

static void remove_launch(const struct source *source, uint64_t id)
{
    for (size_t age = 0; age < 2; age++)
        free_launch(source, (void *)(uintptr_t)map_remove(&source->api->launches[age], id));
}

bool gpu_hides(struct gpu *gpu, struct process *process, uint64_t address)
{
    const struct module *module = address_space_find(process->space, address, &(uint64_t){0});

    if (!module)
        return true;

    const uint64_t index = module_identity(module)->index;

    if (!map_get(&gpu->hidden_modules, index)) {
        const char *name = path_last_part(module_identity(module)->path);

        map_put(&gpu->hidden_modules, index,
                1 + (text_starts_with(name, "libvigil") || text_starts_with(name, "libcupti") ||
                     text_starts_with(name, "libcuda.so")));
    }
    return map_get(&gpu->hidden_modules, index) == 2;
}

bool gpu_on_call(struct capture *capture, struct thread *thread,
                 const struct stack_message *message, const void *tail, int64_t time)
{
    if (!capture->gpu || message->gpu.plugin >= PLUGIN_LIMIT)
        return false;

    const struct source source = source_of(capture, thread->process, message->gpu.plugin);
    struct map *launches = source.api->launches;
    struct launch *launch = NEW(struct launch);

    *launch = (struct launch){thread->id, message_stack(capture, thread, message, tail),
                              thread->labels, time};
    remove_launch(&source, message->gpu.id);
    if (launches[0].count == generation_sizes[source.plugin]) {
        drop_generation(&source, &launches[1]);
        launches[1] = launches[0];
        launches[0] = (struct map){0};
    }
    map_put_pointer(&launches[0], message->gpu.id, launch);
    return true;
}

static bool is_within(int64_t value, int64_t limit)
{
    return value >= 0 && value < limit;
}

static bool on_return(const struct source *source, const struct gpu_message *message,
                      const char *name, int64_t time)
{
    struct launch *launch = find_launch(source, message->id);

    if (!is_within(message->call.host_time, LARGEST_AMOUNT) ||
        !is_within(message->call.instructions, LATEST_TIME / 4))
        return false;
    if (!launch || launch->has_returned)
        return true;
    launch->has_returned = true;
    launch->host_time = message->call.host_time;
    launch->instructions = message->call.instructions;
    launch->expects_one = source->plugin == PLUGIN_OPENCL || message->work.kind == WORK_KERNEL;
    /* The program may live in a time namespace. */
    launch->called = message->call.began >= source->capture->origin && message->call.began <= time
                         ? message->call.began
                         : MAX(time - launch->host_time, source->capture->origin);
    if (source->plugin == PLUGIN_OPENCL)
        keep_operation(launch,
                       &(struct operation){message->work, add_name(source->capture->gpu, name)});
    record_early_operations(source, launch);
    if (message->call.has_failed || (launch->expects_one && launch->has_operations))
        remove_launch(source, message->id);
    return true;
}

static bool has_times(const struct gpu_message *message, int64_t elapsed)
{
    return message->times.end > 0 && is_within(message->times.start, LATEST_TIME) &&
           is_within(message->times.end, LATEST_TIME) &&
           is_within(message->times.end - message->times.start, elapsed + elapsed / 8 + SECOND);
}

static void on_opencl_done(const struct source *source, const struct gpu_message *message,
                           int64_t time)
{
    struct launch *launch = find_launch(source, message->id);

    if (!launch) /* It was reported twice. */
        return;
    if (launch->count && has_times(message, time - source->capture->origin)) {
        struct operation *operation = launch->operations;

        operation->duration = message->times.end - message->times.start;
        operation->end = device_clock_place(
            &find_device(source, operation->work.device_key)->clock,
            &(struct command_times){launch->called, launch->called + launch->host_time, time,
                                    message->times.queued, message->times.start,
                                    message->times.end});
        record_operation(source, launch, operation);
    } else {
        source->evidence->untimed++;
    }
    remove_launch(source, message->id);
}

static void on_cuda_done(const struct source *source, const struct gpu_message *message,
                         const char *name, int64_t time)
{
    struct capture *capture = source->capture;
    struct launch *launch = find_launch(source, message->id);

    if (!has_times(message, time - capture->origin)) {
        source->evidence->untimed++;
        if (launch)
            launch->expects_one = false; /* It is not counted again as unreported. */
        return;
    }

    const struct operation operation = {message->work, add_name(capture->gpu, name),
                                        message->times.end - message->times.start,
                                        MIN(message->times.end, time)};

    if (!launch && operation.end - operation.duration >= capture->origin) {
        source->evidence->without_stack++;
        record_operation(source,
                         &(struct launch){source->process->whole_thread,
                                          stacks_add_name(capture->stacks, 0, FRAME_LOST),
                                          .called = operation.end - operation.duration},
                         &operation);
    } else if (launch && !launch->has_returned && launch->count < MAX_EARLY) {
        keep_operation(launch, &operation);
    } else if (launch) {
        record_operation(source, launch, &operation);
        if (launch->expects_one)
            remove_launch(source, message->id);
    }
}

bool gpu_on_news(struct capture *capture, struct process *process,
                 const struct gpu_message *message, const void *tail, int64_t time)
{
    if (!capture->gpu || message->plugin >= PLUGIN_LIMIT || message->work.kind > WORK_OTHER)
        return false;

    const struct source source = source_of(capture, process, message->plugin);
    char *text = capture->gpu->text;

    *(char *)mempcpy(text, tail, MIN(message->head.tail, GPU_MAX_TEXT)) = '\0';
    switch (message->news) {
    case GPU_READY:
        if (!source.evidence->is_ready)
            memcpy(source.evidence->user, process->name, NAME_SIZE);
        return source.evidence->is_ready = true;
    case GPU_NO_DEVICE:
        return source.evidence->lacks_device = true;
    case GPU_WARNING:
        capture_warn(capture, text, "%s", text);
        return source.evidence->is_explained = true;
    case GPU_DROPPED:
        source.evidence->dropped += (uint32_t)message->id;
        return true;
    case GPU_DEVICE:
        if (source.api->devices.count < MAX_DEVICES)
            *find_device(&source, (uint32_t)message->id) =
                (struct device){message->ordinal, add_name(capture->gpu, text)};
        return true;
    case GPU_RETURNED:
        return on_return(&source, message, text, time);
    case GPU_DONE:
        if (source.plugin == PLUGIN_OPENCL)
            on_opencl_done(&source, message, time);
        else
            on_cuda_done(&source, message, text, time);
        return true;
    default:
        return false;
    }
}

void gpu_forget(struct capture *capture, struct process *process, int64_t time)
{
    struct process_gpu *own = process->gpu;

    (void)time;
    if (!own)
        return;
    for (enum plugin plugin = 0; plugin < PLUGIN_LIMIT; plugin++) {
        const struct source source = source_of(capture, process, plugin);

        drop_generation(&source, &source.api->launches[1]);
        drop_generation(&source, &source.api->launches[0]);
        MAP_EACH (entry, source.api->devices)
            free((void *)(uintptr_t)entry->value);
        MAP_EACH (entry, source.api->streams)
            writer_forget(capture->writer, RECORD_GPU_STREAM, (int64_t)entry->value);
        map_free(&source.api->devices);
        map_free(&source.api->streams);
    }
    ARRAY_EACH (site, own->sites)
        writer_forget(capture->writer, RECORD_GPU_SITE, *site);
    ARRAY_FREE(own->sites);
    intern_free(&own->site_keys);
    free(own);
    process->gpu = NULL;
}
