/* Before a tracer sees a thread that was stopped in a system call, this kernel has already
 * forgotten the call: it has wound the PC back if the call is to be repeated, and else put the
 * result where the first argument was. Both are worked out again here. */
#include "arch/machine.h"

#include "arch/aarch64/primitives.h"
#include "base/file.h"

#include <errno.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>

enum { CALL_REGISTER = 8, CALL_LENGTH = 4 };
enum { ERESTARTSYS = 512, ERESTARTNOHAND = 514, ERESTART_RESTARTBLOCK = 516 };

#define ALL_REGISTERS (REGISTER_BIT(REGISTER_COUNT) - 1)

/* perf's numbers are DWARF's. */
uint64_t machine_perf_register_mask(void)
{
    return ALL_REGISTERS;
}

const uint64_t *machine_registers_from_perf(const uint64_t *words, struct registers *registers)
{
    memcpy(registers->value, words, sizeof registers->value);
    registers->known = ALL_REGISTERS;
    return words + REGISTER_COUNT;
}

static bool exchange(int request, pid_t tid, uintptr_t set, void *value, size_t size)
{
    struct iovec vector = {value, size};

    return ptrace(request, tid, (void *)set, &vector) == 0 && vector.iov_len == size;
}

static void set_call_number(pid_t tid, int number)
{
    exchange(PTRACE_SETREGSET, tid, NT_ARM_SYSTEM_CALL, &number, sizeof number);
}

static bool is_system_call_at(pid_t tid, uint64_t address)
{
    return (uint32_t)ptrace(PTRACE_PEEKTEXT, tid, (void *)address, NULL) == SYSTEM_CALL_INSTRUCTION;
}

/* From Linux 5.3 ptrace tells it, if the stop is marked as one for seccomp. */
static bool ask_first_argument(pid_t tid, uint64_t *argument)
{
    enum { OF_SECCOMP = 3 };
    const int get_syscall_info = 0x420e;
    struct {
        uint8_t kind;
        uint64_t pc, sp, number, arguments[6];
    } call = {0};
    siginfo_t stop, marked;

    if (ptrace(PTRACE_GETSIGINFO, tid, NULL, &stop) != 0)
        return false;
    marked = stop;
    marked.si_code = SIGTRAP | PTRACE_EVENT_SECCOMP << 8;
    ptrace(PTRACE_SETSIGINFO, tid, NULL, &marked);
    ptrace(get_syscall_info, tid, sizeof call, &call);
    ptrace(PTRACE_SETSIGINFO, tid, NULL, &stop);
    *argument = call.arguments[0];
    return call.kind == OF_SECCOMP;
}

/* Before that only /proc does, of a thread that is in a call. Later kernels overwrite the argument
 * as the call's number is set. */
static bool recover_first_argument(pid_t tid, struct system_call_state *call)
{
    struct buffer text = {0};
    char path[48], *after;

    if (ask_first_argument(tid, &call->arguments[0]))
        return true;
    snprintf(path, sizeof path, "/proc/%d/syscall", tid);
    set_call_number(tid, (int)call->number);

    const bool is_known = file_read(path, 1024, &text, NULL) &&
                          strtoll(buffer_text(&text), &after, 10) == call->number;

    set_call_number(tid, -1);
    call->arguments[0] = is_known ? strtoull(after, NULL, 16) : 0;
    buffer_free(&text);
    return is_known;
}

/* A signal frame has the registers in this order too. The stack may end within the search. */
bool machine_has_left_handler(pid_t tid, const struct stopped_thread *thread, uint64_t top)
{
    uint64_t below[2048];

    for (size_t size = sizeof below; size >= sizeof below / 4; size -= sizeof below / 64) {
        const struct iovec here = {below, size}, there = {(void *)(top - size), size};

        if (process_vm_readv(tid, &here, 1, &there, 1, 0) == (ssize_t)size)
            return memmem(below, size, thread->registers.value, sizeof thread->registers.value);
    }
    return false;
}

static bool is_timed_sleep(const struct system_call_state *call)
{
    return call->number == SYS_nanosleep ||
           (call->number == SYS_futex && (call->arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT &&
            call->arguments[3]);
}

bool machine_read_stopped(pid_t tid, struct stopped_thread *thread)
{
    struct system_call_state *call = &thread->call;
    struct user_regs_struct r;
    int number = -1;

    if (!exchange(PTRACE_GETREGSET, tid, NT_PRSTATUS, &r, sizeof r))
        return false;
    exchange(PTRACE_GETREGSET, tid, NT_ARM_SYSTEM_CALL, &number, sizeof number);
    memcpy(thread->saved, &r, sizeof r);
    machine_registers_from_perf(thread->saved, &thread->registers);
    thread->saved[SAVED_AFTER_CALL] = r.pc;
    thread->saved[SAVED_THREAD_POINTER] = 0;
    exchange(PTRACE_GETREGSET, tid, NT_ARM_TLS, &thread->saved[SAVED_THREAD_POINTER], sizeof r.pc);
    *call =
        (struct system_call_state){(int32_t)r.regs[CALL_REGISTER], .result = (int64_t)r.regs[0]};
    memcpy(call->arguments, r.regs, sizeof call->arguments);
    thread->may_follow_handler = false;
    if (number >= 0) {
        call->number = number;
    } else if (is_system_call_at(tid, r.pc) && call->number != SYS_rt_sigreturn) {
        call->result = is_timed_sleep(call) ? -ERESTART_RESTARTBLOCK : -ERESTARTSYS;
        thread->saved[SAVED_AFTER_CALL] += CALL_LENGTH;
    } else if (is_system_call_at(tid, r.pc - CALL_LENGTH) &&
               !machine_has_left_handler(tid, thread, r.sp) && recover_first_argument(tid, call)) {
        thread->may_follow_handler = true;
    } else {
        call->number = -1;
    }
    return true;
}

static struct user_regs_struct with_call(const struct stopped_thread *then,
                                         const struct system_call_state *call)
{
    struct user_regs_struct r;

    memcpy(&r, then->saved, sizeof r);
    memcpy(r.regs, call->arguments, sizeof call->arguments);
    r.regs[CALL_REGISTER] = (uint64_t)call->number;
    r.pc = then->saved[SAVED_AFTER_CALL];
    return r;
}

void machine_return_from_call(pid_t tid, const struct stopped_thread *then, int64_t result)
{
    struct user_regs_struct r = with_call(then, &then->call);
    uint64_t mask;

    /* It is too late for the kernel to act on that. A call's own signal mask is taken off, so that
     * a signal that only it lets in waits for the new call, and ends it. */
    if (result == -ERESTARTNOHAND) {
        r.pc -= CALL_LENGTH;
        if (ptrace(PTRACE_GETSIGMASK, tid, sizeof mask, &mask) == 0)
            ptrace(PTRACE_SETSIGMASK, tid, sizeof mask, &mask);
    } else {
        r.regs[0] = (uint64_t)result;
    }
    exchange(PTRACE_SETREGSET, tid, NT_PRSTATUS, &r, sizeof r);
}

void machine_call_again(pid_t tid, const struct stopped_thread *then,
                        const struct system_call_state *call)
{
    struct user_regs_struct r = with_call(then, call);

    r.pc -= CALL_LENGTH;
    exchange(PTRACE_SETREGSET, tid, NT_PRSTATUS, &r, sizeof r);
    set_call_number(tid, -1);
}

void machine_replace_call(pid_t tid, const struct stopped_thread *then,
                          const struct system_call_state *call)
{
    struct user_regs_struct r = with_call(then, call);

    exchange(PTRACE_SETREGSET, tid, NT_PRSTATUS, &r, sizeof r);
    set_call_number(tid, (int)call->number);
}

void machine_registers_from_call(const uint64_t arguments[6], struct registers *registers)
{
    (void)arguments;
    (void)registers;
}
