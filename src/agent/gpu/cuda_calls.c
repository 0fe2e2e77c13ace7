/* The calls that launch work. A call of the runtime and the driver's call within it share an id,
 * and only the outer one is sent. */
#include "agent/gpu/cuda_plugin.h"

enum { MAX_CALLBACKS = 2048, MAX_DEVICES = 1024 };

enum role { IGNORED, KERNEL, GRAPH, TRANSFER, BEGIN_CAPTURE, END_CAPTURE };

static CUpti_SubscriberHandle subscriber;
static uint8_t roles[2][MAX_CALLBACKS]; /* the runtime's, then the driver's */
static _Atomic uint32_t devices_named_in;
/* While a stream is captured into a graph, a launch runs nothing, and waiting is an error. */
static _Atomic int captures;

static __thread struct {
    uint32_t open_id;
    bool is_open, is_counting;
    int64_t instructions;
} this_thread;

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* By name, because each release adds calls and numbers. */
static enum role role_of(const char *name, bool is_driver)
{
    name += strspn(name, "_");
    if (!starts_with(name, is_driver ? "cu" : "cuda"))
        return IGNORED;
    name += strlen(is_driver ? "cu" : "cuda");
    if (starts_with(name, "Launch") && !starts_with(name, "LaunchHostFunc"))
        return KERNEL;
    if (starts_with(name, "GraphLaunch"))
        return GRAPH;
    if (starts_with(name, "Memcpy") || starts_with(name, "Memset"))
        return TRANSFER;
    if (is_driver && starts_with(name, "StreamBeginCapture"))
        return BEGIN_CAPTURE;
    return is_driver && starts_with(name, "StreamEndCapture") ? END_CAPTURE : IGNORED;
}

static void name_devices(void)
{
    int count = 0;

    if (cuda.cuDeviceGetCount(&count) != CUDA_SUCCESS)
        return;
    for (int ordinal = 0; ordinal < count && ordinal < MAX_DEVICES; ordinal++) {
        char name[256] = "";
        CUdevice device;

        if (cuda.cuDeviceGet(&device, ordinal) == CUDA_SUCCESS &&
            cuda.cuDeviceGetName(name, sizeof name - 1, device) == CUDA_SUCCESS)
            plugin_name_device((uint32_t)ordinal, (uint32_t)ordinal, name);
    }
}

void calls_explain_idleness(void)
{
    int count = 0;

    if (devices_named_in)
        return;

    const CUresult result = cuda.cuDeviceGetCount(&count);

    if (result == CUDA_ERROR_NO_DEVICE || result == CUDA_ERROR_NOT_INITIALIZED ||
        (result == CUDA_SUCCESS && count == 0))
        plugin_tell(GPU_NO_DEVICE, 0);
}

/* The runtime's and the driver's results are both an int, with 0 for success. */
static int result_of(const CUpti_CallbackData *call)
{
    return call->functionReturnValue ? *(const int *)call->functionReturnValue : 0;
}

static void on_enter(const CUpti_CallbackData *call, enum role role, bool is_driver)
{
    const uint32_t recording = host->recording();
    const bool is_sent =
        recording && !(this_thread.is_open && this_thread.open_id == call->correlationId);

    if (recording && devices_named_in != recording) {
        name_devices();
        devices_named_in = recording;
    }
    if (is_sent) {
        host->send_call(PLUGIN_CUDA, call->correlationId);
        this_thread.open_id = call->correlationId;
        this_thread.is_open = true;
        this_thread.instructions = 0;
    }
    if (is_driver && role != TRANSFER && !captures && host->wants_instructions())
        this_thread.is_counting = instructions_before(call);
    *call->correlationData = is_sent ? (uint64_t)clock_now() : 0;
}

static void on_exit_call(const CUpti_CallbackData *call, enum role role, bool is_driver)
{
    const int64_t began = (int64_t)*call->correlationData, host_time = clock_now() - began;

    if (is_driver && role != TRANSFER && this_thread.is_counting) {
        const int64_t instructions = instructions_after(call);

        /* A graph's count cannot be shared out among its nodes. */
        this_thread.instructions = role == KERNEL ? instructions : 0;
        this_thread.is_counting = false;
    }
    /* The call within which the driver loaded the plug-in had no entry. */
    if (began <= 0 || host_time < 0)
        return;
    this_thread.is_open = false;

    const bool is_one_kernel =
        role == KERNEL && !captures && !strstr(call->functionName, "MultiDevice");

    /* A copy that waits can return the error of an earlier kernel, and yet have run. */
    host->send(&(struct gpu_message){.plugin = PLUGIN_CUDA,
                                     .news = GPU_RETURNED,
                                     .id = call->correlationId,
                                     .call = {began, host_time, this_thread.instructions,
                                              role != TRANSFER && result_of(call) != 0},
                                     .work.kind = is_one_kernel ? WORK_KERNEL : WORK_OTHER},
               NULL);
}

static void on_capture(const CUpti_CallbackData *call, enum role role)
{
    const int result = result_of(call);

    if (role == BEGIN_CAPTURE && result == CUDA_SUCCESS)
        captures++;
    if (role == END_CAPTURE && captures > 0 &&
        (result == CUDA_SUCCESS || result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||
         result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED))
        captures--;
}

static void CUPTIAPI on_call(void *context, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                             const void *data)
{
    const CUpti_CallbackData *call = data;
    const bool is_driver = domain == CUPTI_CB_DOMAIN_DRIVER_API;
    const enum role role =
        (is_driver || domain == CUPTI_CB_DOMAIN_RUNTIME_API) && id < MAX_CALLBACKS
            ? roles[is_driver][id]
            : IGNORED;

    (void)context;
    if (role == IGNORED)
        return;
    if (role == BEGIN_CAPTURE || role == END_CAPTURE) {
        if (call->callbackSite == CUPTI_API_EXIT)
            on_capture(call, role);
    } else if (call->callbackSite == CUPTI_API_ENTER) {
        on_enter(call, role, is_driver);
    } else {
        on_exit_call(call, role, is_driver);
    }
}

bool calls_subscribe(void)
{
    const CUptiResult result = cuda.cuptiSubscribe(&subscriber, on_call, NULL);

    if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
        library_refuse(true, "CUPTI allows one subscriber and already has one: the program's own "
                             "profiler, Nsight or cuda-gdb. Run without it.");
    else if (result != CUPTI_SUCCESS)
        library_refuse(false,
                       "%s refused the subscription with %s. If it is newer than the driver, set "
                       "VIGIL_CUPTI to the path of an older one.",
                       cuda.path, library_error_name(result));
    return result == CUPTI_SUCCESS;
}

void calls_enable(void)
{
    for (int is_driver = 0; is_driver <= 1; is_driver++) {
        const CUpti_CallbackDomain domain =
            is_driver ? CUPTI_CB_DOMAIN_DRIVER_API : CUPTI_CB_DOMAIN_RUNTIME_API;

        for (uint32_t id = 1; id < MAX_CALLBACKS; id++) {
            const char *name = NULL;

            if (cuda.cuptiGetCallbackName(domain, id, &name) != CUPTI_SUCCESS || !name)
                continue;
            roles[is_driver][id] = (uint8_t)role_of(name, is_driver);
            if (roles[is_driver][id] != IGNORED)
                cuda.cuptiEnableCallback(true, subscriber, domain, id);
        }
    }
}

void calls_unsubscribe(void)
{
    cuda.cuptiUnsubscribe(subscriber);
}
