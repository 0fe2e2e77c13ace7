#include "arch/machine.h"

#include "base/alloc.h"

#include <asm/perf_regs.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>

enum { NATIVE_CODE_SEGMENT = 0x33, SYSCALL_LENGTH = 2 };

#define ALL_REGISTERS ((1U << REGISTER_COUNT) - 1)

/* In the order in which perf stores them. */
static const struct {
    uint8_t perf, dwarf;
} perf_registers[REGISTER_COUNT] = {
    {PERF_REG_X86_AX, REGISTER_AX},   {PERF_REG_X86_BX, REGISTER_BX},
    {PERF_REG_X86_CX, REGISTER_CX},   {PERF_REG_X86_DX, REGISTER_DX},
    {PERF_REG_X86_SI, REGISTER_SI},   {PERF_REG_X86_DI, REGISTER_DI},
    {PERF_REG_X86_BP, REGISTER_FP},   {PERF_REG_X86_SP, REGISTER_SP},
    {PERF_REG_X86_IP, REGISTER_PC},   {PERF_REG_X86_R8, REGISTER_R8},
    {PERF_REG_X86_R9, REGISTER_R9},   {PERF_REG_X86_R10, REGISTER_R10},
    {PERF_REG_X86_R11, REGISTER_R11}, {PERF_REG_X86_R12, REGISTER_R12},
    {PERF_REG_X86_R13, REGISTER_R13}, {PERF_REG_X86_R14, REGISTER_R14},
    {PERF_REG_X86_R15, REGISTER_R15},
};

uint64_t machine_perf_register_mask(void)
{
    uint64_t mask = 0;

    for (size_t i = 0; i < COUNT(perf_registers); i++)
        mask |= UINT64_C(1) << perf_registers[i].perf;
    return mask;
}

const uint64_t *machine_registers_from_perf(const uint64_t *words, struct registers *registers)
{
    for (size_t i = 0; i < COUNT(perf_registers); i++)
        registers->value[perf_registers[i].dwarf] = words[i];
    registers->known = ALL_REGISTERS;
    return words + COUNT(perf_registers);
}

bool machine_read_stopped(pid_t tid, struct stopped_thread *thread)
{
    struct user_regs_struct r;

    if (ptrace(PTRACE_GETREGS, tid, NULL, &r) != 0 || r.cs != NATIVE_CODE_SEGMENT)
        return false;
    thread->registers =
        (struct registers){{r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9,
                            r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rip},
                           ALL_REGISTERS};
    thread->call =
        (struct system_call_state){r.orig_rax == SYS_rt_sigreturn ? -1 : (int64_t)r.orig_rax,
                                   {r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9},
                                   (int64_t)r.rax};
    thread->may_follow_handler = false;
    memcpy(thread->saved, &r, sizeof r);
    return true;
}

bool machine_has_left_handler(pid_t tid, const struct stopped_thread *thread, uint64_t top)
{
    (void)tid;
    (void)thread;
    (void)top;
    return false;
}

static struct user_regs_struct with_call(const struct stopped_thread *then,
                                         const struct system_call_state *call)
{
    struct user_regs_struct r;

    memcpy(&r, then->saved, sizeof r);
    r.orig_rax = (uint64_t)call->number;
    r.rdi = call->arguments[0];
    r.rsi = call->arguments[1];
    r.rdx = call->arguments[2];
    r.r10 = call->arguments[3];
    r.r8 = call->arguments[4];
    r.r9 = call->arguments[5];
    return r;
}

void machine_return_from_call(pid_t tid, const struct stopped_thread *then, int64_t result)
{
    struct user_regs_struct r = with_call(then, &then->call);

    r.rax = (uint64_t)result;
    ptrace(PTRACE_SETREGS, tid, NULL, &r);
}

void machine_call_again(pid_t tid, const struct stopped_thread *then,
                        const struct system_call_state *call)
{
    struct user_regs_struct r = with_call(then, call);

    r.rax = r.orig_rax;
    r.orig_rax = UINT64_MAX;
    r.rip -= SYSCALL_LENGTH;
    ptrace(PTRACE_SETREGS, tid, NULL, &r);
}

void machine_replace_call(pid_t tid, const struct stopped_thread *then,
                          const struct system_call_state *call)
{
    struct user_regs_struct r = with_call(then, call);

    ptrace(PTRACE_SETREGS, tid, NULL, &r);
}

/* vfork keeps its return address where the first argument would be. */
void machine_registers_from_call(const uint64_t arguments[6], struct registers *registers)
{
    registers->value[REGISTER_DI] = arguments[0];
    registers->known |= 1 << REGISTER_DI;
}
