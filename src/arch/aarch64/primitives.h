#ifndef VIGIL_ARCH_AARCH64_PRIMITIVES_H
#define VIGIL_ARCH_AARCH64_PRIMITIVES_H

#include <linux/audit.h>
#include <stdbool.h>

#define MACHINE_AUDIT_ARCH AUDIT_ARCH_AARCH64

enum { MACHINE_SENT_REGISTERS = 33 };

__attribute__((always_inline)) static inline void machine_prefetch(const volatile void *address,
                                                                   bool to_write)
{
    if (to_write)
        __builtin_prefetch((const void *)address, 1);
    else
        __builtin_prefetch((const void *)address, 0);
}

static inline long machine_system_call(long number, const long arguments[6])
{
    register long x0 __asm__("x0") = arguments[0], x1 __asm__("x1") = arguments[1];
    register long x2 __asm__("x2") = arguments[2], x3 __asm__("x3") = arguments[3];
    register long x4 __asm__("x4") = arguments[4], x5 __asm__("x5") = arguments[5];
    register long x8 __asm__("x8") = number;

    __asm__ volatile("svc #0"
                     : "+r"(x0)
                     : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5), "r"(x8)
                     : "memory");
    return x0;
}

#define SYSTEM_CALL_INSTRUCTION 0xd4000001

#endif
