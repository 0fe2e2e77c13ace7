/* The CUDA plug-in, which the driver loads during cuInit. CUPTI's callbacks give each launching
 * call a stack, and its activity records give the work, with the same correlation id. */
#ifndef VIGIL_AGENT_GPU_CUDA_PLUGIN_H
#define VIGIL_AGENT_GPU_CUDA_PLUGIN_H

#include "agent/gpu/plugin.h"

#include <cupti.h>
#include <cupti_profiler_target.h>
#include <cupti_target.h>

#define TRACING_FUNCTIONS(F)             \
    F(cuptiGetVersion)                   \
    F(cuptiGetResultString)              \
    F(cuptiGetTimestamp)                 \
    F(cuptiSubscribe)                    \
    F(cuptiUnsubscribe)                  \
    F(cuptiGetCallbackName)              \
    F(cuptiEnableCallback)               \
    F(cuptiActivityRegisterCallbacks)    \
    F(cuptiActivityEnable)               \
    F(cuptiActivityGetNextRecord)        \
    F(cuptiActivityGetNumDroppedRecords) \
    F(cuptiActivityFlushAll)

/* CUDA 12's first releases lack it. */
#if __has_include(<cupti_sass_metrics.h>)
#include <cupti_sass_metrics.h>
#define HAS_SASS_METRICS
#define COUNTING_FUNCTIONS(F)            \
    F(cuptiProfilerInitialize)           \
    F(cuptiGetDeviceId)                  \
    F(cuptiDeviceGetChipName)            \
    F(cuptiSassMetricsGetProperties)     \
    F(cuptiSassMetricsSetConfig)         \
    F(cuptiSassMetricsEnable)            \
    F(cuptiSassMetricsGetDataProperties) \
    F(cuptiSassMetricsFlushData)
#else
#define COUNTING_FUNCTIONS(F)
#endif

#define DRIVER_FUNCTIONS(F) \
    F(cuDriverGetVersion)   \
    F(cuDeviceGetCount)     \
    F(cuDeviceGet)          \
    F(cuDeviceGetName)      \
    F(cuCtxSynchronize)

#define DECLARE_POINTER(name) __typeof__(name) *(name);

/* Nothing is linked: which CUPTI suits the program is known only when it runs. */
struct cuda_library {
    TRACING_FUNCTIONS(DECLARE_POINTER)
    COUNTING_FUNCTIONS(DECLARE_POINTER)
    DRIVER_FUNCTIONS(DECLARE_POINTER)
    bool can_count; /* whether the second list was found */
    const char *path;
    uint32_t version;
};

extern struct cuda_library cuda;

/* Each function that returns false has given library_refuse the cause. */

/* cuda_library.c */
/* Why this CUPTI cannot be used, after "because". The user hears of the first reason, if no other
 * CUPTI works; or of a final one, after which none is tried. */
__attribute__((format(printf, 2, 3))) void library_refuse(bool is_final, const char *format, ...);
const char *library_error_name(CUptiResult result);

/* cuda_activity.c */
bool activity_start(void);

/* cuda_calls.c */
bool calls_subscribe(void);
void calls_enable(void);
void calls_unsubscribe(void);
/* Says so if nothing was launched because there is no device. */
void calls_explain_idleness(void);

/* cuda_instructions.c. For the driver's calls that launch kernels. If the first returns true, the
 * second must follow, which waits for the kernels and gives their count plus one, or 0. */
bool instructions_before(const CUpti_CallbackData *call);
int64_t instructions_after(const CUpti_CallbackData *call);

#endif
