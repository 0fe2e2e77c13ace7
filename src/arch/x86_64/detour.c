#include "arch/detour.h"

#include "base/array.h"

#include <cpuid.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>

enum { RED_ZONE = 128, SYSCALL_LENGTH = 2, DIRECTION_FLAG = 0x400 };
/* XSAVE's layout: the old part, whose end is for software; a header; and the other components. */
enum { SOFTWARE_PART = 464, OLD_SIZE = 512, SMALLEST_SAVE = 576, LARGEST_SAVE = 1 << 15 };
enum { SAVE_ALIGNMENT = 64, SAVE_LEAF = 0xd };
enum { HAS_VECTORS_AND_STACK_SEGMENT = 7, NO_SUCH_STACK_MODE = 0x70 };

const unsigned machine_address_bits = 47;
const bool machine_has_locals_on_top = false;

static struct user_regs_struct registers_of(const struct stopped_thread *thread)
{
    struct user_regs_struct r;

    memcpy(&r, thread->saved, sizeof r);
    return r;
}

uint64_t machine_descriptor_of(const struct stopped_thread *thread)
{
    return registers_of(thread).fs_base;
}

bool machine_read_vectors(pid_t tid, struct buffer *into)
{
    into->size = 0;

    struct iovec room = {buffer_reserve(into, LARGEST_SAVE), LARGEST_SAVE};

    if (ptrace(PTRACE_GETREGSET, tid, NT_X86_XSTATE, &room) == 0 ||
        ptrace(PTRACE_GETREGSET, tid, NT_PRFPREG, &room) == 0)
        into->size = room.iov_len;
    return into->size;
}

ssize_t machine_find_signal_return(const uint8_t *code, size_t size)
{
    /* mov $SYS_rt_sigreturn, %rax; syscall */
    static const uint8_t wanted[] = {0x48, 0xc7, 0xc0, SYS_rt_sigreturn, 0, 0, 0, 0x0f, 0x05};
    const uint8_t *found = memmem(code, size, wanted, sizeof wanted);

    return found ? found - code : -1;
}

/* Gives it the marks of a signal frame. The kernel refuses one that is larger than the thread's
 * own, so it ends with the last component in use. */
static void seal_vectors(struct buffer *vectors)
{
    struct _fpx_sw_bytes marks = {0};
    uint64_t in_use = 0;

    if (vectors->size >= SMALLEST_SAVE) {
        marks = (struct _fpx_sw_bytes){FP_XSTATE_MAGIC1, 0, UINT64_MAX, SMALLEST_SAVE};
        memcpy(&in_use, vectors->bytes + OLD_SIZE, sizeof in_use);
    }
    for (unsigned component = 2, size, offset, unused; component < 64; component++)
        if ((in_use >> component & 1) &&
            __get_cpuid_count(SAVE_LEAF, component, &size, &offset, &unused, &unused))
            marks.xstate_size = MAX(marks.xstate_size, MIN(offset + size, vectors->size));
    marks.extended_size = marks.xstate_size + FP_XSTATE_MAGIC2_SIZE;
    memcpy(vectors->bytes + SOFTWARE_PART, &marks, sizeof marks);
    vectors->size = MAX(marks.xstate_size, OLD_SIZE);
    buffer_add(vectors, &(uint32_t){FP_XSTATE_MAGIC2}, FP_XSTATE_MAGIC2_SIZE);
}

/* The kernel ignores an alternate stack that makes no sense, and so keeps the thread's. */
static ucontext_t context_of(struct user_regs_struct r, uint64_t vectors, uint64_t mask)
{
    const bool is_in_call = (int64_t)r.orig_rax >= 0;
    const uint64_t values[] = {[REG_R8] = r.r8,
                               [REG_R9] = r.r9,
                               [REG_R10] = r.r10,
                               [REG_R11] = r.r11,
                               [REG_R12] = r.r12,
                               [REG_R13] = r.r13,
                               [REG_R14] = r.r14,
                               [REG_R15] = r.r15,
                               [REG_RDI] = r.rdi,
                               [REG_RSI] = r.rsi,
                               [REG_RBP] = r.rbp,
                               [REG_RBX] = r.rbx,
                               [REG_RDX] = r.rdx,
                               [REG_RAX] = is_in_call ? r.orig_rax : r.rax,
                               [REG_RCX] = r.rcx,
                               [REG_RSP] = r.rsp,
                               [REG_RIP] = is_in_call ? r.rip - SYSCALL_LENGTH : r.rip,
                               [REG_EFL] = r.eflags,
                               [REG_CSGSFS] = r.cs | r.ss << 48};
    ucontext_t context = {HAS_VECTORS_AND_STACK_SEGMENT, .uc_stack.ss_flags = NO_SUCH_STACK_MODE,
                          .uc_mcontext.fpregs = (fpregset_t)vectors};

    memcpy(context.uc_mcontext.gregs, values, sizeof values);
    memcpy(&context.uc_sigmask, &mask, sizeof mask);
    return context;
}

bool machine_begin_detour(pid_t tid, const struct stopped_thread *thread,
                          const struct detour *detour)
{
    struct user_regs_struct r = registers_of(thread);
    const uint64_t everything = UINT64_MAX;
    struct buffer vectors = {0};
    uint64_t mask = 0;

    if (!machine_read_vectors(tid, &vectors) ||
        ptrace(PTRACE_GETSIGMASK, tid, sizeof mask, &mask) != 0) {
        buffer_free(&vectors);
        return false;
    }
    seal_vectors(&vectors);

    const uint64_t text =
        machine_push(tid, (r.rsp - RED_ZONE) & -16, detour->text, strlen(detour->text) + 1, 16);
    const uint64_t saved = machine_push(tid, text, vectors.bytes, vectors.size, SAVE_ALIGNMENT);
    const ucontext_t context = context_of(r, saved, mask);

    buffer_free(&vectors);
    r.rsp = machine_push(tid, machine_push(tid, saved, &context, sizeof context, 16),
                         &detour->signal_return, sizeof detour->signal_return, 8);
    r.rip = detour->function;
    r.rdi = text;
    r.rsi = detour->number;
    r.orig_rax = UINT64_MAX;
    r.eflags &= ~(uint64_t)DIRECTION_FLAG;
    if (!r.rsp || ptrace(PTRACE_SETREGS, tid, NULL, &r) != 0)
        return false;
    ptrace(PTRACE_SETSIGMASK, tid, sizeof everything, &everything);
    return true;
}
