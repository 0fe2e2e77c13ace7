/* Reads machine code, for what unwind tables do not say. Every search is bounded. */
#ifndef VIGIL_UNWIND_CODE_H
#define VIGIL_UNWIND_CODE_H

#include "unwind/registers.h"

#include <stdbool.h>
#include <stddef.h>

/* The registers that a function gives back to its caller unchanged. */
enum { PRESERVED_COUNT = 6, PRESERVED_FP = 0 };
static const uint8_t preserved_registers[PRESERVED_COUNT] = {
    REGISTER_FP, REGISTER_BX, REGISTER_R12, REGISTER_R13, REGISTER_R14, REGISTER_R15};
enum {
    PRESERVED_MASK = 1 << REGISTER_FP | 1 << REGISTER_BX | 1 << REGISTER_R12 | 1 << REGISTER_R13 |
                     1 << REGISTER_R14 | 1 << REGISTER_R15
};

/* In bytes. */
struct distance {
    uint32_t least, most;
};
#define DISTANCE_UNBOUNDED UINT32_MAX

#endif
