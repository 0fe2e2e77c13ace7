#ifndef VIGIL_ARCH_AARCH64_OWN_THREAD_H
#define VIGIL_ARCH_AARCH64_OWN_THREAD_H

#include "arch/aarch64/primitives.h"

#include <stddef.h>
#include <stdint.h>
#include <ucontext.h>

#define OLDEST_GLIBC "GLIBC_2.17"
#define CONDITIONS_GLIBC OLDEST_GLIBC

enum { USUAL_SIGNAL_FRAME = 4736, SMALLEST_PAGE = 4096 };

/* Go keeps a function's saved frame pointer just below its SP. */
enum { GOROUTINE_INDEX = 28, FP_INDEX = 29, SP_INDEX = 31, PC_INDEX = 32, RED_ZONE = 16 };

struct machine_state {
    uint64_t registers[MACHINE_SENT_REGISTERS];
    uint64_t known;
};

static inline void machine_state_at_signal(const ucontext_t *context, struct machine_state *state)
{
    for (size_t i = 0; i < SP_INDEX; i++)
        state->registers[i] = context->uc_mcontext.regs[i];
    state->registers[SP_INDEX] = context->uc_mcontext.sp;
    state->registers[PC_INDEX] = context->uc_mcontext.pc;
    state->known = (UINT64_C(1) << MACHINE_SENT_REGISTERS) - 1;
}

static inline uint64_t machine_place_at_signal(const ucontext_t *context)
{
    uint64_t place = context->uc_mcontext.pc ^ context->uc_mcontext.sp << 16;

    for (size_t i = 0; i < SP_INDEX; i++)
        place = place * 0x9e3779b97f4a7c15 + context->uc_mcontext.regs[i];
    return place;
}

/* The thread pointer lies just above what pthread_self returns. glibc keeps its table of
 * thread-local storage there, and musl in the word below. */
static inline uintptr_t machine_thread_descriptor(unsigned long capabilities)
{
    const uintptr_t *pointer = __builtin_thread_pointer();

    (void)capabilities;
    return pointer && (pointer[0] || pointer[-1]) ? (uintptr_t)pointer : 0;
}

static inline bool machine_follows_system_call(const struct machine_state *state)
{
    const uint32_t *next = (const uint32_t *)state->registers[PC_INDEX];

    return (uintptr_t)next % SMALLEST_PAGE && next[-1] == SYSTEM_CALL_INSTRUCTION;
}

/* gcc's frame pointer equals its SP unless a call has over eight arguments, and clang's tables go
 * by the frame pointer. */
__attribute__((always_inline)) static inline void machine_state_here(struct machine_state *state)
{
    const uintptr_t frame = (uintptr_t)__builtin_frame_address(0);

    __asm__ volatile("adr %0, ." : "=r"(state->registers[PC_INDEX]) : "r"(frame));
    state->registers[FP_INDEX] = state->registers[SP_INDEX] = frame;
    state->known = UINT64_C(1) << FP_INDEX | UINT64_C(1) << SP_INDEX | UINT64_C(1) << PC_INDEX;
}

#endif
