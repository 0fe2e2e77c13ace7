/* x86-64 registers, by their DWARF numbers. */
#ifndef VIGIL_ARCH_X86_64_REGISTERS_H
#define VIGIL_ARCH_X86_64_REGISTERS_H

#include <stdint.h>

enum register_number {
    REGISTER_AX,
    REGISTER_DX,
    REGISTER_CX,
    REGISTER_BX,
    REGISTER_SI,
    REGISTER_DI,
    REGISTER_FP,
    REGISTER_SP,
    REGISTER_R8,
    REGISTER_R9,
    REGISTER_R10,
    REGISTER_R11,
    REGISTER_R12,
    REGISTER_R13,
    REGISTER_R14,
    REGISTER_R15,
    REGISTER_PC,
    REGISTER_COUNT
};

enum { REGISTER_GOROUTINE = REGISTER_R14 }; /* in Go code */

/* The registers that a function gives back to its caller unchanged. */
enum { PRESERVED_COUNT = 6, PRESERVED_FP = 0 };
static const uint8_t preserved_registers[PRESERVED_COUNT] = {
    REGISTER_FP, REGISTER_BX, REGISTER_R12, REGISTER_R13, REGISTER_R14, REGISTER_R15};
enum {
    PRESERVED_MASK = 1 << REGISTER_FP | 1 << REGISTER_BX | 1 << REGISTER_R12 | 1 << REGISTER_R13 |
                     1 << REGISTER_R14 | 1 << REGISTER_R15
};

struct registers {
    uint64_t value[REGISTER_COUNT];
    uint32_t known; /* Bit N is set if value[N] holds. The PC and SP always do. */
};

#endif
