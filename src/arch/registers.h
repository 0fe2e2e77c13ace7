/* The registers of the architecture that Vigil is built for, and how its calls use the stack. */
#ifndef VIGIL_ARCH_REGISTERS_H
#define VIGIL_ARCH_REGISTERS_H

#if defined(__x86_64__)
#include "arch/x86_64/registers.h"
#elif defined(__aarch64__)
#include "arch/aarch64/registers.h"
#else
#error "Vigil has no port to this architecture; docs/architecture.md says what one takes."
#endif

#define REGISTER_BIT(number) (UINT64_C(1) << (number))

struct registers {
    uint64_t value[REGISTER_COUNT];
    uint64_t known; /* Bit N is set if value[N] holds. The PC and SP always do. */
};

#define PC_AND_SP (REGISTER_BIT(REGISTER_PC) | REGISTER_BIT(REGISTER_SP))

#endif
