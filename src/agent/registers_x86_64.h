/* Reads x86-64 registers into an array indexed by DWARF number. */
#ifndef VIGIL_AGENT_REGISTERS_X86_64_H
#define VIGIL_AGENT_REGISTERS_X86_64_H

#include "wire/messages.h"

#include <ucontext.h>

enum { SP_INDEX = 7, RED_ZONE = 128 };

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

/* The registers that survive a call, at this point in the calling function. */
__attribute__((always_inline)) static inline void machine_state_here(struct machine_state *state)
{
    __asm__ volatile("mov %%rbx, 3*8(%0)\n"
                     "mov %%rbp, 6*8(%0)\n"
                     "mov %%rsp, 7*8(%0)\n"
                     "mov %%r12, 12*8(%0)\n"
                     "mov %%r13, 13*8(%0)\n"
                     "mov %%r14, 14*8(%0)\n"
                     "mov %%r15, 15*8(%0)\n"
                     "lea 0(%%rip), %%rax\n"
                     "mov %%rax, 16*8(%0)"
                     :
                     : "D"(state->registers)
                     : "rax", "memory");
    state->known = 1 << 3 | 1 << 6 | 1 << 7 | 0x1f << 12;
}

#endif
