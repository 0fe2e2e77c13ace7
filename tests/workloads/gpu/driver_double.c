/* A driver with one device, for one thread. Work takes its turn on a stream, by the real clock. A
 * CUstream is its own id, and there is one graph. */
#include "double.h"

#include <dlfcn.h>

#define DRIVER CUPTI_CB_DOMAIN_DRIVER_API
#define ENTER(name)   \
    struct call call; \
    double_enter(&call, DRIVER, CUPTI_DRIVER_TRACE_CBID_##name, #name)

enum { DEFAULT_STREAM = 7, MAX_STREAMS = 32, MAX_NODES = 16, GRAPH_ID = 5, BYTES_A_NANOSECOND = 8 };

static const struct cupti_hooks *hooks;
static bool is_initialized, is_capturing;
static int64_t stream_ends[MAX_STREAMS];
static struct work nodes[MAX_NODES];
static size_t node_count;
static uint32_t correlation;
static int depth;

void double_attach(const struct cupti_hooks *given)
{
    hooks = given;
}

/* A call of the runtime and the driver's within it share their id. */
void double_enter(struct call *call, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                  const char *name)
{
    correlation += depth++ == 0;
    *call = (struct call){domain,
                          id,
                          {CUPTI_API_ENTER, name, .context = (CUcontext)&hooks, .contextUid = 1,
                           .correlationData = &call->scratch, .correlationId = correlation}};
    if (hooks)
        hooks->call(domain, id, &call->data);
    KEEP_FRAME();
}

int double_leave(struct call *call, int result)
{
    call->result = result;
    call->data.callbackSite = CUPTI_API_EXIT;
    call->data.functionReturnValue = &call->result;
    if (hooks)
        hooks->call(call->domain, call->id, &call->data);
    depth--;
    return result;
}

static void wait_until(int64_t time)
{
    while (clock_ns(CLOCK_REALTIME) < time)
        usleep(100);
}

static int64_t submit(struct work work, CUstream stream)
{
    const int64_t now = clock_ns(CLOCK_REALTIME);

    if (is_capturing) {
        nodes[node_count++] = work;
        return now;
    }
    work.stream = stream ? (uint32_t)(uintptr_t)stream : DEFAULT_STREAM;
    work.correlation = correlation;
    work.start = (now > stream_ends[work.stream] ? now : stream_ends[work.stream]) + 1000;
    work.end = stream_ends[work.stream] =
        work.start +
        (work.kernel ? work.kernel->duration : (int64_t)work.bytes / BYTES_A_NANOSECOND);
    if (hooks)
        hooks->work(&work);
    return work.end;
}

CUresult cuInit(unsigned flags)
{
    const char *path = getenv("CUDA_INJECTION64_PATH");
    void *library = path ? dlopen(path, RTLD_NOW) : NULL;
    int (*initialize)(void) = library ? (int (*)(void))dlsym(library, "InitializeInjection") : NULL;

    CHECK(flags == 0 && (!path || (initialize && initialize() == 1)));
    is_initialized = !has_fault("no device");
    return is_initialized ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

/* The variable DOUBLE_DRIVER gives it, as in 12020. */
CUresult cuDriverGetVersion(int *version)
{
    const char *chosen = getenv("DOUBLE_DRIVER");

    *version = chosen ? atoi(chosen) : 13000;
    return *version ? CUDA_SUCCESS : CUDA_ERROR_STUB_LIBRARY;
}

CUresult cuDeviceGetCount(int *count)
{
    *count = is_initialized;
    return is_initialized ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int room, CUdevice device)
{
    snprintf(name, (size_t)room, "Double %d", device);
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    CHECK(!is_capturing);
    for (size_t i = 0; i < MAX_STREAMS; i++)
        wait_until(stream_ends[i]);
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction kernel, unsigned grid, unsigned grid_y, unsigned grid_z,
                        unsigned block, unsigned block_y, unsigned block_z, unsigned shared,
                        CUstream stream, void **parameters, void **extra)
{
    ENTER(cuLaunchKernel);
    CHECK(grid_y * grid_z * block_y * block_z == 1 && !shared && !parameters && !extra);
    if (grid)
        submit((struct work){CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .kernel = kernel, .grid = grid,
                             .block = block},
               stream);
    return double_leave(&call, grid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE);
}

/* It returns late, so that its record is flushed while the call is still open. */
CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size)
{
    ENTER(cuMemcpyHtoD_v2);
    CHECK(!to && !from);
    wait_until(300 * MS + submit((struct work){CUPTI_ACTIVITY_KIND_MEMCPY,
                                               CUPTI_ACTIVITY_MEMCPY_KIND_HTOD, .bytes = size},
                                 NULL));
    return double_leave(&call, CUDA_SUCCESS);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                           CUcontext from_context, size_t size, CUstream stream)
{
    ENTER(cuMemcpyPeerAsync);
    CHECK(!to && !from && !to_context && !from_context);
    submit(
        (struct work){CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_MEMCPY_KIND_PTOP, .bytes = size},
        stream);
    return double_leave(&call, CUDA_SUCCESS);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream stream)
{
    ENTER(cuMemsetD8Async);
    CHECK(!to && !value);
    submit((struct work){CUPTI_ACTIVITY_KIND_MEMSET, .bytes = size}, stream);
    return double_leave(&call, CUDA_SUCCESS);
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode)
{
    ENTER(cuStreamBeginCapture_v2);
    is_capturing = stream && mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
    return double_leave(&call, CUDA_SUCCESS);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
    ENTER(cuStreamEndCapture);
    is_capturing = !stream;
    *graph = (CUgraph)nodes;
    return double_leave(&call, CUDA_SUCCESS);
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream)
{
    ENTER(cuGraphLaunch);
    for (struct work *node = (struct work *)graph; node < nodes + node_count; node++) {
        node->graph = GRAPH_ID;
        submit(*node, stream);
    }
    return double_leave(&call, CUDA_SUCCESS);
}
