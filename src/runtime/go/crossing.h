#ifndef VIGIL_RUNTIME_GO_CROSSING_H
#define VIGIL_RUNTIME_GO_CROSSING_H

#include "runtime/go/process.h"
#include "unwind/unwind.h"

/* The runtime's `cross`. */
uint64_t go_cross_stacks(struct go_process *go, const struct stack_copy *copy,
                         struct unwound *inner);

#endif
