/* How the agent looks at the thread that it runs on. Header only. */
#ifndef VIGIL_ARCH_OWN_THREAD_H
#define VIGIL_ARCH_OWN_THREAD_H

#if defined(__x86_64__)
#include "arch/x86_64/own_thread.h"
#elif defined(__aarch64__)
#include "arch/aarch64/own_thread.h"
#else
#error "src/arch has no folder for this processor"
#endif

#endif
