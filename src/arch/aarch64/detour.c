#include "arch/detour.h"

#include "arch/aarch64/encoding.h"
#include "arch/aarch64/primitives.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>

enum { BELOW_SP = 128, BRANCH_TYPE = 3 << 10, NO_SUCH_STACK_MODE = 0x70 };
/* Sets of registers that older headers lack. */
enum { SCALABLE_SET = 0x405, STREAMING_SET = 0x40b, MATRIX_SET = 0x40c, GUARDED_STACK_SET = 0x410 };
/* The marks of the records in a signal frame. */
enum { VECTORS_RECORD = 0x46508001, SCALABLE_RECORD = 0x53564501 };

/* What ptrace puts before scalable registers. */
struct scalable_head {
    uint32_t size, largest_size;
    uint16_t length, largest_length, is_in_use : 1, other_flags : 15, unused;
};

/* A scalable record has the registers after this, as ptrace has them after its own head. */
struct record_head {
    uint32_t mark, size;
    union {
        uint32_t status[2];
        uint16_t length;
    };
};

struct signal_frame {
    siginfo_t info;
    ucontext_t context;
};

const unsigned machine_address_bits = 48;
const bool machine_has_locals_on_top = true;

uint64_t machine_descriptor_of(const struct stopped_thread *thread)
{
    return thread->saved[SAVED_THREAD_POINTER];
}

bool machine_read_vectors(pid_t tid, struct buffer *into)
{
    const size_t size = sizeof(struct user_fpsimd_struct);

    into->size = 0;

    struct iovec room = {buffer_reserve(into, size), size};

    if (ptrace(PTRACE_GETREGSET, tid, NT_PRFPREG, &room) == 0)
        into->size = room.iov_len;
    return into->size;
}

ssize_t machine_find_signal_return(const uint8_t *code, size_t size)
{
    static const uint32_t wanted[] = {CHOOSE_CALL(SYS_rt_sigreturn), SYSTEM_CALL_INSTRUCTION};
    const uint8_t *found = memmem(code, size, wanted, sizeof wanted);

    return found ? found - code : -1;
}

/* `into` stays as it is on a processor without that set. */
static bool read_set(pid_t tid, uintptr_t set, void *into, size_t size)
{
    return ptrace(PTRACE_GETREGSET, tid, set, &(struct iovec){into, size}) == 0;
}

/* Ordinary functions cannot be called in the matrix unit's modes, nor left past a guarded stack. */
static bool is_in_usual_mode(pid_t tid)
{
    struct scalable_head streaming = {0}, matrix = {0};
    uint64_t guarded_stack[3] = {0};

    read_set(tid, STREAMING_SET, &streaming, sizeof streaming);
    read_set(tid, MATRIX_SET, &matrix, sizeof matrix);
    read_set(tid, GUARDED_STACK_SET, guarded_stack, sizeof guarded_stack);
    return !streaming.is_in_use && matrix.size <= sizeof matrix && !(guarded_stack[0] & 1);
}

/* `records` is zeroed, and a zeroed head ends them. There is room for vectors of 512 bits. */
static bool save_vectors(pid_t tid, uint8_t *records, size_t room)
{
    struct user_fpsimd_struct fixed;
    struct scalable_head scalable = {0};

    if (!read_set(tid, NT_PRFPREG, &fixed, sizeof fixed))
        return false;

    struct record_head head = {VECTORS_RECORD, sizeof head + sizeof fixed.vregs,
                               .status = {fixed.fpsr, fixed.fpcr}};

    memcpy(mempcpy(records, &head, sizeof head), fixed.vregs, sizeof fixed.vregs);
    records += head.size;
    room -= head.size + sizeof head;
    if (!read_set(tid, SCALABLE_SET, &scalable, sizeof scalable) || !scalable.is_in_use)
        return true;
    if (scalable.size > room || !read_set(tid, SCALABLE_SET, records, scalable.size))
        return false;
    head = (struct record_head){SCALABLE_RECORD, scalable.size};
    head.length = scalable.length;
    memcpy(records, &head, sizeof head);
    return true;
}

/* The kernel ignores an alternate stack that makes no sense, and so keeps the thread's. */
static bool fill_context(pid_t tid, const struct stopped_thread *thread, ucontext_t *context)
{
    mcontext_t *machine = &context->uc_mcontext;

    memcpy(machine->regs, thread->saved, sizeof machine->regs);
    machine->sp = thread->saved[REGISTER_SP];
    machine->pc = thread->saved[REGISTER_PC];
    machine->pstate = thread->saved[SAVED_STATE];
    if (thread->call.number >= 0) {
        machine->regs[REGISTER_X0] = thread->call.arguments[0];
        machine->pc = thread->saved[SAVED_AFTER_CALL] - WORD_SIZE;
    }
    context->uc_stack.ss_flags = NO_SUCH_STACK_MODE;
    return ptrace(PTRACE_GETSIGMASK, tid, sizeof(uint64_t), &context->uc_sigmask) == 0 &&
           save_vectors(tid, machine->__reserved, sizeof machine->__reserved);
}

bool machine_begin_detour(pid_t tid, const struct stopped_thread *thread,
                          const struct detour *detour)
{
    const uint64_t everything = UINT64_MAX;
    struct signal_frame frame = {0};
    struct user_regs_struct r;

    if (!is_in_usual_mode(tid) || !fill_context(tid, thread, &frame.context))
        return false;
    memcpy(&r, thread->saved, sizeof r);
    r.regs[REGISTER_X0] =
        machine_push(tid, r.sp - BELOW_SP, detour->text, strlen(detour->text) + 1, 16);
    r.regs[REGISTER_X1] = detour->number;
    r.regs[REGISTER_LR] = detour->signal_return;
    r.sp = machine_push(tid, r.regs[REGISTER_X0], &frame, sizeof frame, 16);
    r.pc = detour->function;
    r.pstate &= ~(uint64_t)BRANCH_TYPE;
    if (!r.sp || ptrace(PTRACE_SETREGSET, tid, NT_PRSTATUS, &(struct iovec){&r, sizeof r}) != 0)
        return false;
    ptrace(PTRACE_SETSIGMASK, tid, sizeof everything, &everything);
    return true;
}
