/* The compiler's own prefetch asks for write access only when built for a particular processor. */
#ifndef VIGIL_WIRE_PREFETCH_X86_64_H
#define VIGIL_WIRE_PREFETCH_X86_64_H

#include <stdbool.h>

__attribute__((always_inline)) static inline void machine_prefetch(const volatile void *address,
                                                                   bool to_write)
{
    if (to_write)
        __asm__ volatile("prefetchw (%0)" : : "r"(address));
    else
        __asm__ volatile("prefetcht0 (%0)" : : "r"(address));
}

#endif
