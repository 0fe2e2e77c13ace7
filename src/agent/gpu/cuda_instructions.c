/* Counts each kernel's instructions through CUPTI's SASS metrics, which patch its code. The counts
 * belong to a context and not to a launch, so launches take turns, and each is waited for. */
#include "agent/gpu/cuda_plugin.h"

#include <pthread.h>
#include <stdlib.h>

#define METRIC "smsp__sass_inst_executed"
#define EMPTY_BECAUSE "Instructions are not counted, so that column is empty: "
#define LONGEST_WAIT (60 * SECOND)

enum { MAX_DEVICES = 256, MAX_CONTEXTS = 4096 };

static _Atomic bool has_given_up;

#ifdef HAS_SASS_METRICS
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

/* These belong to the thread whose turn it is. */
static bool is_initialized, is_configured[MAX_DEVICES];
static uint32_t contexts[MAX_CONTEXTS];
static size_t context_count;

static bool succeeded(CUptiResult result, const char *step)
{
    if (result == CUPTI_SUCCESS)
        return true;
    has_given_up = true;
    if (result == CUPTI_ERROR_INSUFFICIENT_PRIVILEGES ||
        result == CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES)
        plugin_warn(EMPTY_BECAUSE "the driver keeps GPU counters for administrators. Run as root, "
                                  "or load it with NVreg_RestrictProfilingToAdminUsers=0.");
    else
        plugin_warn(EMPTY_BECAUSE "CUPTI could not %s (%s).", step, library_error_name(result));
    return false;
}

static bool configure_device(uint32_t device)
{
    CUpti_Device_GetChipName_Params chip = {CUpti_Device_GetChipName_Params_STRUCT_SIZE,
                                            .deviceIndex = device};

    if (!succeeded(cuda.cuptiDeviceGetChipName(&chip), "name the chip"))
        return false;

    CUpti_SassMetrics_GetProperties_Params lookup = {
        CUpti_SassMetrics_GetProperties_Params_STRUCT_SIZE, .pChipName = chip.pChipName,
        .pMetricName = METRIC};

    if (!succeeded(cuda.cuptiSassMetricsGetProperties(&lookup), "find " METRIC))
        return false;

    CUpti_SassMetrics_Config metric = {lookup.metric.metricId,
                                       CUPTI_SASS_METRICS_OUTPUT_GRANULARITY_GPU};
    CUpti_SassMetricsSetConfig_Params config = {CUpti_SassMetricsSetConfig_Params_STRUCT_SIZE,
                                                .numOfMetricConfig = 1, .pConfigs = &metric,
                                                .deviceIndex = device};

    return succeeded(cuda.cuptiSassMetricsSetConfig(&config), "configure the device");
}

static bool prepare_context(const CUpti_CallbackData *call)
{
    CUpti_Profiler_Initialize_Params start = {CUpti_Profiler_Initialize_Params_STRUCT_SIZE};
    CUpti_SassMetricsEnable_Params enable = {CUpti_SassMetricsEnable_Params_STRUCT_SIZE,
                                             .ctx = call->context, .enableLazyPatching = true};
    uint32_t device = 0;

    for (size_t i = 0; i < context_count; i++)
        if (contexts[i] == call->contextUid)
            return true;
    if (!is_initialized && !succeeded(cuda.cuptiProfilerInitialize(&start), "start its profiler"))
        return false;
    is_initialized = true;
    if (!succeeded(cuda.cuptiGetDeviceId(call->context, &device), "find the device") ||
        device >= MAX_DEVICES || context_count == MAX_CONTEXTS ||
        (!is_configured[device] && !configure_device(device)))
        return false;
    is_configured[device] = true;
    contexts[context_count++] = call->contextUid;
    return succeeded(cuda.cuptiSassMetricsEnable(&enable), "patch the kernels");
}

bool instructions_before(const CUpti_CallbackData *call)
{
    const struct timespec deadline = timespec_of(clock_read(CLOCK_REALTIME) + LONGEST_WAIT);

    if (has_given_up || !call->context)
        return false;
    if (!cuda.can_count) {
        has_given_up = true;
        plugin_warn(EMPTY_BECAUSE "%s lacks the SASS metrics API. Set VIGIL_CUPTI to the path of "
                                  "a newer one.",
                    cuda.path);
        return false;
    }
    if (pthread_mutex_timedlock(&turn, &deadline) != 0) {
        has_given_up = true;
        plugin_warn("Instructions are no longer counted: a launch waited a minute for its turn.");
        return false;
    }
    if (!has_given_up && prepare_context(call))
        return true;
    pthread_mutex_unlock(&turn);
    return false;
}

/* Takes the counts, of which there is one for each patched instruction. */
static int64_t collect(CUcontext context)
{
    CUpti_SassMetricsGetDataProperties_Params sizes = {
        CUpti_SassMetricsGetDataProperties_Params_STRUCT_SIZE, .ctx = context};

    if (!succeeded(cuda.cuptiSassMetricsGetDataProperties(&sizes), "size the counts") ||
        !sizes.numOfPatchedInstructionRecords || !sizes.numOfInstances)
        return 0;

    const size_t count = sizes.numOfPatchedInstructionRecords, instances = sizes.numOfInstances;
    CUpti_SassMetrics_Data *records = calloc(count, sizeof *records);
    CUpti_SassMetrics_InstanceValue *values = calloc(count, instances * sizeof *values);
    CUpti_SassMetricsFlushData_Params take = {CUpti_SassMetricsFlushData_Params_STRUCT_SIZE,
                                              .ctx = context,
                                              .numOfPatchedInstructionRecords = count,
                                              .numOfInstances = instances, .pMetricsData = records};
    uint64_t sum = 0;

    for (size_t i = 0; records && values && i < count; i++)
        records[i] = (CUpti_SassMetrics_Data){CUpti_SassMetricsFlushData_Params_STRUCT_SIZE,
                                              .pInstanceValues = values + i * instances};

    const bool is_taken = succeeded(records && values ? cuda.cuptiSassMetricsFlushData(&take)
                                                      : CUPTI_ERROR_OUT_OF_MEMORY,
                                    "deliver the counts");

    for (size_t i = 0; is_taken && values && i < count * instances; i++)
        sum += values[i].value;
    free(records);
    free(values);
    return is_taken ? (int64_t)sum + 1 : 0;
}

int64_t instructions_after(const CUpti_CallbackData *call)
{
    const int64_t count = cuda.cuCtxSynchronize() == CUDA_SUCCESS ? collect(call->context) : 0;

    pthread_mutex_unlock(&turn);
    /* A thread that gave up on its turn may have launched meanwhile. */
    return has_given_up ? 0 : count;
}

#else
bool instructions_before(const CUpti_CallbackData *call)
{
    (void)call;
    if (!atomic_exchange(&has_given_up, true))
        plugin_warn(EMPTY_BECAUSE "Vigil was built with a CUDA that lacks the SASS metrics API.");
    return false;
}

int64_t instructions_after(const CUpti_CallbackData *call)
{
    (void)call;
    return 0;
}
#endif
