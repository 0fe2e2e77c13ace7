/* Stand-ins for NVIDIA's driver (driver_double.c, as libcuda.so.1) and for CUPTI (cupti_double.c).
 * Both are compiled against the real headers. This is the private line between them. */
#ifndef DOUBLE_H
#define DOUBLE_H

#include "../burn.h"

#include <cupti.h>
#include <stdbool.h>

/* What a CUfunction points at. */
struct CUfunc_st {
    const char *name;
    int64_t duration;
    uint64_t instructions;
};

/* Its times are by CLOCK_REALTIME, and may lie in the future. */
struct work {
    CUpti_ActivityKind kind;
    CUpti_ActivityMemcpyKind direction;
    const struct CUfunc_st *kernel;
    uint32_t stream, graph, correlation, grid, block;
    uint64_t bytes;
    int64_t start, end;
};

struct cupti_hooks {
    void (*call)(CUpti_CallbackDomain domain, CUpti_CallbackId id, CUpti_CallbackData *data);
    void (*work)(const struct work *work);
};

/* CUPTI's double calls it when it is first used. */
void double_attach(const struct cupti_hooks *hooks);

/* The bracket around a call, which the workload's own "runtime" uses too. */
struct call {
    CUpti_CallbackDomain domain;
    CUpti_CallbackId id;
    CUpti_CallbackData data;
    uint64_t scratch;
    int result;
};

void double_enter(struct call *call, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                  const char *name);
int double_leave(struct call *call, int result);

/* Whether the variable DOUBLE_FAULT names this one. */
static inline bool has_fault(const char *fault)
{
#ifdef FAULT
    const char *chosen = FAULT;
#else
    const char *chosen = getenv("DOUBLE_FAULT");
#endif

    return chosen && strcmp(chosen, fault) == 0;
}

#endif
