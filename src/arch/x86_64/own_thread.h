#ifndef VIGIL_ARCH_X86_64_OWN_THREAD_H
#define VIGIL_ARCH_X86_64_OWN_THREAD_H

#include "arch/x86_64/primitives.h"

#include <stddef.h>
#include <stdint.h>
#include <ucontext.h>

#define OLDEST_GLIBC "GLIBC_2.2.5"
#define CONDITIONS_GLIBC "GLIBC_2.3.2" /* the version of pthread_cond_wait and its kin */

/* A signal frame with AVX-512 state. */
enum { USUAL_SIGNAL_FRAME = 3584, SMALLEST_PAGE = 4096 };

/* DWARF's numbers. */
enum {
    RETURN_INDEX = 2,
    FP_INDEX = 6,
    SP_INDEX = 7,
    GOROUTINE_INDEX = 14,
    PC_INDEX = 16,
    RED_ZONE = 128
};

struct machine_state {
    uint64_t registers[MACHINE_SENT_REGISTERS];
    uint64_t known;
};

static inline void machine_state_at_signal(const ucontext_t *context, struct machine_state *state)
{
    static const uint8_t order[MACHINE_SENT_REGISTERS] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};

    for (size_t i = 0; i < MACHINE_SENT_REGISTERS; i++)
        state->registers[i] = (uint64_t)context->uc_mcontext.gregs[order[i]];
    state->known = (1 << MACHINE_SENT_REGISTERS) - 1;
}

/* Tells where a signal found its thread from nearly any other moment, even in a tight loop. */
static inline uint64_t machine_place_at_signal(const ucontext_t *context)
{
    uint64_t place = 0;

    for (int i = REG_R8; i <= REG_RIP; i++)
        place = place * 0x9e3779b97f4a7c15 + (uint64_t)context->uc_mcontext.gregs[i];
    return place;
}

/* What pthread_self returns, or 0 in a clone child whose thread-local storage is blank.
 * `capabilities` is AT_HWCAP2, which says whether the base can be read without touching it. */
static inline uintptr_t machine_thread_descriptor(unsigned long capabilities)
{
    enum { CAN_READ_BASE = 2 };
    uintptr_t base = 1, descriptor = 0;

    if (capabilities & CAN_READ_BASE)
        __asm__ volatile("rdfsbase %0" : "=r"(base));
    if (base)
        __asm__ volatile("mov %%fs:0, %0" : "=r"(descriptor));
    return base == 1 || base == descriptor ? descriptor : 0;
}

/* The instruction leaves the address that follows it in a register. */
static inline bool machine_follows_system_call(const struct machine_state *state)
{
    return state->registers[RETURN_INDEX] == state->registers[PC_INDEX];
}

/* Enough to unwind out of the calling function, whose own locals are left out of the copy. */
__attribute__((always_inline)) static inline void machine_state_here(struct machine_state *state)
{
    const uintptr_t frame = (uintptr_t)__builtin_frame_address(0);

    __asm__ volatile("lea 0(%%rip), %0" : "=r"(state->registers[PC_INDEX]) : "r"(frame));
    state->registers[FP_INDEX] = state->registers[SP_INDEX] = frame;
    state->known = 1 << FP_INDEX | 1 << SP_INDEX | 1 << PC_INDEX;
}

#endif
