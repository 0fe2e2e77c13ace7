#ifndef VIGIL_ARCH_X86_64_PRIMITIVES_H
#define VIGIL_ARCH_X86_64_PRIMITIVES_H

#include <linux/audit.h>
#include <stdbool.h>

/* As a seccomp filter sees this processor's calls. */
#define MACHINE_AUDIT_ARCH AUDIT_ARCH_X86_64

/* The registers that an agent's message has room for: by DWARF number, the PC last. */
enum { MACHINE_SENT_REGISTERS = 17 };

/* The compiler's own prefetch asks for write access only when built for a particular processor. */
__attribute__((always_inline)) static inline void machine_prefetch(const volatile void *address,
                                                                   bool to_write)
{
    if (to_write)
        __asm__ volatile("prefetchw (%0)" : : "r"(address));
    else
        __asm__ volatile("prefetcht0 (%0)" : : "r"(address));
}

/* Returns minus the error number on failure. */
static inline long machine_system_call(long number, const long arguments[6])
{
    register long fourth __asm__("r10") = arguments[3];
    register long fifth __asm__("r8") = arguments[4];
    register long sixth __asm__("r9") = arguments[5];

    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(fourth),
                       "r"(fifth), "r"(sixth)
                     : "rcx", "r11", "memory");
    return number;
}

#endif
