/* Single instructions that both the agent and the recorder need. Header only. */
#ifndef VIGIL_ARCH_PRIMITIVES_H
#define VIGIL_ARCH_PRIMITIVES_H

#if defined(__x86_64__)
#include "arch/x86_64/primitives.h"
#elif defined(__aarch64__)
#include "arch/aarch64/primitives.h"
#else
#error "src/arch has no folder for this processor"
#endif

#endif
