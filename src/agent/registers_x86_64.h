/* Reads x86-64 registers into an array indexed by DWARF number. */
#ifndef VIGIL_AGENT_REGISTERS_X86_64_H
#define VIGIL_AGENT_REGISTERS_X86_64_H

#include "wire/messages.h"

#include <ucontext.h>

enum {
    RETURN_INDEX = 2,
    FP_INDEX = 6,
    SP_INDEX = 7,
    GOROUTINE_INDEX = 14,
    PC_INDEX = 16,
    RED_ZONE = 128
};

struct machine_state {
    uint64_t registers[MESSAGE_REGISTERS];
    uint64_t known;
};

static inline void machine_state_at_signal(const ucontext_t *context, struct machine_state *state)
{
    static const uint8_t order[MESSAGE_REGISTERS] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};

    for (size_t i = 0; i < MESSAGE_REGISTERS; i++)
        state->registers[i] = (uint64_t)context->uc_mcontext.gregs[order[i]];
    state->known = (1 << MESSAGE_REGISTERS) - 1;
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
