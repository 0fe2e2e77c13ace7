/* CUPTI as its headers describe it. A call that breaks a documented rule ends the program with
 * FAIL. -DVERSION=15 gives the records of CUDA 11.2, and -DVERSION=140000 longer ones than today's.
 * With -DFAULT=NAME it has that fault whatever the environment says. */
#include "double.h"

#include <cupti_profiler_target.h>
#include <cupti_target.h>
#if __has_include(<cupti_sass_metrics.h>)
#include <cupti_sass_metrics.h>
#endif

#ifndef VERSION
#define VERSION 130001
#endif

#if VERSION < 100 || CUPTI_API_VERSION < 100
typedef CUpti_ActivityKernel5 kernel_record;
typedef CUpti_ActivityMemcpy4 copy_record;
typedef CUpti_ActivityMemcpyPtoP3 peer_record;
typedef CUpti_ActivityMemset3 fill_record;
#else
typedef CUpti_ActivityKernel10 kernel_record;
typedef CUpti_ActivityMemcpy6 copy_record;
typedef CUpti_ActivityMemcpyPtoP4 peer_record;
typedef CUpti_ActivityMemset4 fill_record;
#endif

enum { GROWTH = VERSION >= 140000 ? 40 : 0, MAX_ID = 1024, METRIC_ID = 77 };

struct buffer {
    struct buffer *next;
    uint8_t *bytes;
    size_t size, used, most, count;
    struct work *works;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pid_t owner;
static CUpti_CallbackFunc subscriber;
static bool enabled_calls[3][MAX_ID], enabled_kinds[CUPTI_ACTIVITY_KIND_COUNT];
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static struct buffer *buffers; /* the newest first */
static _Atomic size_t dropped;
static enum { IDLE, INITIALIZED, CONFIGURED, COUNTING } counting;
static uint64_t instructions;
static int64_t busy_until;

#define NOT_AFTER_FORK() CHECK(!owner || owner == getpid())
#define SIZED(parameters, type) \
    CHECK((parameters)->structSize == type##_STRUCT_SIZE && !(parameters)->pPriv)

static size_t record_size(CUpti_ActivityKind kind)
{
    return GROWTH + (kind == CUPTI_ACTIVITY_KIND_MEMCPY    ? sizeof(copy_record)
                     : kind == CUPTI_ACTIVITY_KIND_MEMCPY2 ? sizeof(peer_record)
                     : kind == CUPTI_ACTIVITY_KIND_MEMSET  ? sizeof(fill_record)
                                                           : sizeof(kernel_record));
}

#define COMMON(work, is_done)                                                       \
    .kind = (work)->kind, .start = (is_done) ? (work)->start : 0,                   \
    .end = (is_done) ? (work)->end : 0, .contextId = 1, .streamId = (work)->stream, \
    .correlationId = (work)->correlation, .graphId = (work)->graph

static void write_record(void *to, const struct work *work, bool is_done)
{
    memset(to, 0xee, record_size(work->kind));
    if (work->kind == CUPTI_ACTIVITY_KIND_MEMCPY)
        *(copy_record *)to =
            (copy_record){COMMON(work, is_done), .copyKind = work->direction, .bytes = work->bytes};
    else if (work->kind == CUPTI_ACTIVITY_KIND_MEMCPY2)
        *(peer_record *)to = (peer_record){COMMON(work, is_done), .copyKind = work->direction,
                                           .bytes = work->bytes, .dstDeviceId = 1};
    else if (work->kind == CUPTI_ACTIVITY_KIND_MEMSET)
        *(fill_record *)to = (fill_record){COMMON(work, is_done), .bytes = work->bytes};
    else
        *(kernel_record *)to = (kernel_record){COMMON(work, is_done),
                                               .name = work->kernel->name,
                                               .gridX = (int)work->grid,
                                               .gridY = 1,
                                               .gridZ = 1,
                                               .blockX = (int)work->block,
                                               .blockY = 1,
                                               .blockZ = 1};
}

static bool is_finished(const struct buffer *buffer, int64_t now)
{
    for (size_t i = 0; i < buffer->count; i++)
        if (buffer->works[i].end > now)
            return false;
    return true;
}

/* The newest first, since no order is promised. */
static void deliver(struct buffer **link, bool is_forced)
{
    const int64_t now = clock_ns(CLOCK_REALTIME);

    for (struct buffer *buffer; (buffer = *link);) {
        if (!is_forced && !is_finished(buffer, now)) {
            link = &buffer->next;
            continue;
        }
        for (size_t i = 0, at = 0; i < buffer->count; at += record_size(buffer->works[i++].kind))
            write_record(buffer->bytes + at, &buffer->works[i], buffer->works[i].end <= now);
        complete(NULL, 0, buffer->bytes, buffer->size, buffer->used);
        *link = buffer->next;
        free(buffer->works);
        free(buffer);
    }
}

static void on_work(const struct work *work)
{
    const size_t size = record_size(work->kind);

    instructions += counting == COUNTING && work->kernel ? work->kernel->instructions : 0;
    busy_until = work->kernel && work->end > busy_until ? work->end : busy_until;
    if (!enabled_kinds[work->kind])
        return;
    if (has_fault("drops") && work->correlation % 2) {
        dropped++;
        return;
    }
    pthread_mutex_lock(&lock);
    if (!buffers || buffers->used + size > buffers->size ||
        (buffers->most && buffers->count == buffers->most)) {
        struct buffer *buffer = calloc(1, sizeof *buffer);

        deliver(&buffers, false);
        request(&buffer->bytes, &buffer->size, &buffer->most);
        CHECK(buffer->bytes && (uintptr_t)buffer->bytes % 8 == 0 && buffer->size >= size);
        buffer->works = malloc(buffer->size / sizeof(fill_record) * sizeof *work);
        buffer->next = buffers;
        buffers = buffer;
    }
    buffers->works[buffers->count++] = *work;
    buffers->used += size;
    pthread_mutex_unlock(&lock);
}

static void on_call(CUpti_CallbackDomain domain, CUpti_CallbackId id, CUpti_CallbackData *data)
{
    if (subscriber && enabled_calls[domain][id])
        subscriber(NULL, domain, id, data);
    KEEP_FRAME();
}

#if VERSION == 130200
const char new_in_13_2 __asm__("cuptiActivityGetStructSize") = 0;
#endif

CUptiResult cuptiGetVersion(uint32_t *version)
{
    CHECK(!has_fault("crashes"));
    *version = VERSION;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **text)
{
    *text = result == CUPTI_ERROR_NOT_INITIALIZED ? "CUPTI_ERROR_NOT_INITIALIZED" : "another error";
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t *time)
{
    NOT_AFTER_FORK();
    *time = (uint64_t)clock_ns(CLOCK_REALTIME);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback, void *data)
{
    static const struct cupti_hooks hooks = {on_call, on_work};

    CHECK(!data);
    if (has_fault("old driver"))
        return CUPTI_ERROR_NOT_INITIALIZED;
    if (subscriber)
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    owner = getpid();
    subscriber = callback;
    *handle = (CUpti_SubscriberHandle)&subscriber;
    double_attach(&hooks);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle)
{
    CHECK(handle == (CUpti_SubscriberHandle)&subscriber);
    subscriber = NULL;
    return CUPTI_SUCCESS;
}

#define NAME(domain, name) [CUPTI_##domain##_TRACE_CBID_##name] = #name

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name)
{
    static const char *const names[3][MAX_ID] = {
        [CUPTI_CB_DOMAIN_DRIVER_API] = {NAME(DRIVER, cuInit), NAME(DRIVER, cuLaunchKernel),
                                        NAME(DRIVER, cuMemcpyHtoD_v2),
                                        NAME(DRIVER, cuMemcpyPeerAsync),
                                        NAME(DRIVER, cuMemsetD8Async), NAME(DRIVER, cuGraphLaunch),
                                        NAME(DRIVER, cuStreamBeginCapture_v2),
                                        NAME(DRIVER, cuStreamEndCapture)},
        [CUPTI_CB_DOMAIN_RUNTIME_API] = {NAME(RUNTIME, cudaLaunchKernel_v7000)},
    };

    *name = domain < COUNT(names) && id < MAX_ID ? names[domain][id] : NULL;
    return *name ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiEnableCallback(uint32_t is_on, CUpti_SubscriberHandle handle,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
    CHECK(handle == (CUpti_SubscriberHandle)&subscriber && id < MAX_ID);
    enabled_calls[domain][id] = is_on;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc on_request,
                                           CUpti_BuffersCallbackCompleteFunc on_complete)
{
    CHECK(subscriber && !request);
    request = on_request;
    complete = on_complete;
    return CUPTI_SUCCESS;
}

/* The first would make kernels take turns, and the second would hide a graph's nodes. */
CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
    CHECK(request && kind != CUPTI_ACTIVITY_KIND_KERNEL && kind != CUPTI_ACTIVITY_KIND_GRAPH_TRACE);
    if (has_fault("no tracing"))
        return CUPTI_ERROR_NOT_COMPATIBLE;
    enabled_kinds[kind] = true;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t size, CUpti_Activity **record)
{
    uint8_t *next = *record ? (uint8_t *)*record + record_size((*record)->kind) : buffer;

    if (next == buffer + size)
        return CUPTI_ERROR_MAX_LIMIT_REACHED;
    *record = (CUpti_Activity *)next;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *count)
{
    CHECK(!context && !stream);
    dropped -= *count = dropped;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag)
{
    NOT_AFTER_FORK();
    CHECK(request);
    while (has_fault("hangs"))
        pause();
    pthread_mutex_lock(&lock);
    deliver(&buffers, flag & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    pthread_mutex_unlock(&lock);
    return CUPTI_SUCCESS;
}

#if VERSION >= 100 && __has_include(<cupti_sass_metrics.h>)
CUptiResult cuptiProfilerInitialize(CUpti_Profiler_Initialize_Params *parameters)
{
    SIZED(parameters, CUpti_Profiler_Initialize_Params);
    counting = INITIALIZED;
    return has_fault("no rights") ? CUPTI_ERROR_INSUFFICIENT_PRIVILEGES : CUPTI_SUCCESS;
}

CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t *device)
{
    *device = 0;
    return context ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_CONTEXT;
}

CUptiResult cuptiDeviceGetChipName(CUpti_Device_GetChipName_Params *parameters)
{
    SIZED(parameters, CUpti_Device_GetChipName_Params);
    parameters->pChipName = "GH100";
    return counting ? CUPTI_SUCCESS : CUPTI_ERROR_NOT_INITIALIZED;
}

CUptiResult cuptiSassMetricsGetProperties(CUpti_SassMetrics_GetProperties_Params *parameters)
{
    SIZED(parameters, CUpti_SassMetrics_GetProperties_Params);
    CHECK(!strcmp(parameters->pChipName, "GH100") &&
          !strcmp(parameters->pMetricName, "smsp__sass_inst_executed"));
    parameters->metric.metricId = METRIC_ID;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiSassMetricsSetConfig(CUpti_SassMetricsSetConfig_Params *parameters)
{
    SIZED(parameters, CUpti_SassMetricsSetConfig_Params);
    CHECK(counting++ == INITIALIZED && parameters->numOfMetricConfig == 1 &&
          parameters->pConfigs->metricId == METRIC_ID);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiSassMetricsEnable(CUpti_SassMetricsEnable_Params *parameters)
{
    SIZED(parameters, CUpti_SassMetricsEnable_Params);
    CHECK(counting++ == CONFIGURED);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiSassMetricsGetDataProperties(CUpti_SassMetricsGetDataProperties_Params *parameters)
{
    SIZED(parameters, CUpti_SassMetricsGetDataProperties_Params);
    CHECK(counting == COUNTING && clock_ns(CLOCK_REALTIME) >= busy_until);
    parameters->numOfPatchedInstructionRecords = instructions ? 2 : 0;
    parameters->numOfInstances = 1;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiSassMetricsFlushData(CUpti_SassMetricsFlushData_Params *parameters)
{
    SIZED(parameters, CUpti_SassMetricsFlushData_Params);
    CHECK(parameters->numOfPatchedInstructionRecords == 2 && parameters->numOfInstances == 1);
    for (size_t i = 0; i < 2; i++)
        *parameters->pMetricsData[i].pInstanceValues =
            (CUpti_SassMetrics_InstanceValue){METRIC_ID, i ? instructions - 1 : 1};
    instructions = 0;
    return CUPTI_SUCCESS;
}
#endif
