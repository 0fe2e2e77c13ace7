#include "capture/sources/ptrace/mending.h"

#include "capture/sources/ptrace/permission.h"
#include "capture/sources/ptrace/transfer.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

/* The kernel's own results for a call that a signal has interrupted. With the second, it runs the
 * call again unless a handler is due. */
enum { ERESTARTSYS = 512, ERESTARTNOHAND = 514, ERESTART_LAST = 516 };
enum { AT_SYSTEM_CALL = SIGTRAP | 0x80, AFTER_INTERRUPT = PTRACE_EVENT_STOP << 8 | SIGTRAP };
enum { BELOW_RED_ZONE = 256 };

struct mend {
    pid_t tid;
    bool is_exec, is_asking, is_in_call;
    struct stopped_thread first; /* as the first stop found it */
    struct transfer transfer;
};

/* Tracees belong to the process, not to a recording. */
static ARRAY(struct mend) mends;
static bool is_hurried;

static struct mend *find(pid_t tid)
{
    ARRAY_EACH (mend, mends)
        if (mend->tid == tid || !tid)
            return mend;
    return NULL;
}

bool mending_is_under_way(pid_t tid)
{
    return find(tid);
}

void mending_forget(pid_t tid)
{
    struct mend *mend = find(tid);

    if (!mend)
        return;
    ARRAY_FREE(mend->transfer.pieces);
    *mend = mends.items[--mends.count];
}

void mending_hurry(void)
{
    is_hurried = true;
    ARRAY_EACH (mend, mends)
        ptrace(PTRACE_INTERRUPT, mend->tid, NULL, NULL);
}

/* A job-control stop stays in force by itself. */
static void let_go(pid_t tid, int signal)
{
    void *data = (void *)(uintptr_t)signal;

    mending_forget(tid);
    if (ptrace(PTRACE_DETACH, tid, NULL, data) == 0 || errno == ESRCH)
        return;
    ptrace_distrust_kernel();
    ptrace(PTRACE_CONT, tid, NULL, data);
}

static uint64_t status_bits(const char *status, const char *field)
{
    const char *at = strstr(status, field);

    return at ? strtoull(at + strlen(field), NULL, 16) : 0;
}

/* Such a signal reaches a thread only because it is traced. */
static bool is_ignored(pid_t tid, int signal)
{
    char status[STATUS_SIZE];

    proc_read(status, sizeof status, "/proc/%d/status", tid);
    return (status_bits(status, "\nSigIgn:") >> (signal - 1) & 1) ||
           (!(status_bits(status, "\nSigCgt:") >> (signal - 1) & 1) &&
            (signal == SIGCHLD || signal == SIGURG || signal == SIGWINCH || signal == SIGCONT));
}

static bool is_job_stop(int stop)
{
    return stop >> 8 == PTRACE_EVENT_STOP && (stop & 0xff) != SIGTRAP;
}

/* The signal that the thread was about to get, or 0. */
static int signal_of(int stop)
{
    return stop >> 8 || stop == AT_SYSTEM_CALL ? 0 : stop;
}

/* Whether the call would have ended here without Vigil too. */
static bool ends_calls(pid_t tid, int stop)
{
    return is_job_stop(stop) || (signal_of(stop) && !is_ignored(tid, signal_of(stop)));
}

static void go_on_with_transfer(struct mend *mend, int stop, int64_t result)
{
    bool is_over = is_hurried || ends_calls(mend->tid, stop);
    struct system_call_state next;

    if (stop == AT_SYSTEM_CALL && (mend->is_in_call = !mend->is_in_call)) {
        ptrace(PTRACE_SYSCALL, mend->tid, NULL, NULL);
        if (is_hurried)
            ptrace(PTRACE_INTERRUPT, mend->tid, NULL, NULL);
        return;
    }
    if (stop == AT_SYSTEM_CALL && result > 0)
        mend->transfer.done += result;
    else if (stop == AT_SYSTEM_CALL)
        is_over |= result != -EINTR && (-result < ERESTARTSYS || -result > ERESTART_LAST);
    if (is_over || !transfer_next(&mend->transfer, &next)) {
        machine_return_from_call(mend->tid, &mend->first, mend->transfer.done);
        let_go(mend->tid, signal_of(stop));
    } else {
        machine_call_again(mend->tid, &mend->first, &next);
        ptrace(PTRACE_SYSCALL, mend->tid, NULL, NULL);
    }
}

bool mending_has_lost_rights(pid_t pid)
{
    char program[32], status[STATUS_SIZE];
    struct stat file;

    snprintf(program, sizeof program, "/proc/%d/exe", pid);
    if (stat(program, &file) != 0 || !proc_read(status, sizeof status, "/proc/%d/status", pid))
        return false;
    return ((file.st_mode & S_ISUID) && file.st_uid != proc_field(status, "Uid")) ||
           ((file.st_mode & S_ISGID) && file.st_gid != proc_field(status, "Gid")) ||
           (getxattr(program, "security.capability", NULL, 0) > 0 &&
            !status_bits(status, "\nCapPrm:"));
}

/* The program's first system call becomes another exec of itself, which runs untraced. Its
 * arguments and environment still lie where the kernel put them. */
static void repeat_exec(const struct mend *mend, const struct stopped_thread *now)
{
    const uint64_t start = mend->first.registers.value[REGISTER_SP], word = sizeof start;
    const uint64_t place = now->registers.value[REGISTER_SP] - BELOW_RED_ZONE - PATH_MAX;
    uint64_t path[PATH_MAX / sizeof(uint64_t)] = {0}, count;
    char link[32];

    snprintf(link, sizeof link, "/proc/%d/exe", mend->tid);

    const ssize_t length = readlink(link, (char *)path, sizeof path - 1);
    bool is_ready =
        length > 0 && process_read_memory(mend->tid, start, &count, word) == (ssize_t)word;

    /* Only ptrace's own way of writing makes the stack grow. */
    for (size_t i = 0; is_ready && i <= (size_t)length / word; i++)
        is_ready = ptrace(PTRACE_POKEDATA, mend->tid, place + i * word, path[i]) == 0;
    if (is_ready)
        machine_replace_call(mend->tid, now,
                             &(struct system_call_state){
                                 SYS_execve, {place, start + word, start + (count + 2) * word}});
}

static void go_on_with_exec(struct mend *mend, int stop, const struct stopped_thread *state)
{
    if (stop == AT_SYSTEM_CALL && (mend->is_in_call = !mend->is_in_call)) {
        repeat_exec(mend, state);
        let_go(mend->tid, 0);
    } else {
        ptrace(PTRACE_SYSCALL, mend->tid, NULL, (void *)(uintptr_t)signal_of(stop));
    }
}

/* close has done its work even when it fails so. */
static bool must_be_repeated(const struct system_call_state *call)
{
    return call->result == -EINTR && call->number != SYS_close;
}

static bool has_handlers(pid_t tid)
{
    char status[STATUS_SIZE];

    return !proc_read(status, sizeof status, "/proc/%d/status", tid) ||
           status_bits(status, "\nSigCgt:");
}

/* A handler's frame may be on an alternate stack, and only the thread itself can ask where that is.
 * A signal meanwhile ends the first call, as it would have without Vigil. */
static void go_on_asking(struct mend *mend, int stop)
{
    const struct stopped_thread *first = &mend->first;
    const uint64_t place = first->registers.value[REGISTER_SP] - BELOW_RED_ZONE;
    stack_t stack = {0};

    if (stop == AT_SYSTEM_CALL ? (mend->is_in_call = !mend->is_in_call)
                               : !ends_calls(mend->tid, stop)) {
        if (stop != AT_SYSTEM_CALL)
            machine_call_again(mend->tid, first,
                               &(struct system_call_state){SYS_sigaltstack, {0, place}});
        ptrace(PTRACE_SYSCALL, mend->tid, NULL, NULL);
        return;
    }

    const bool is_cut_by_stop =
        stop == AT_SYSTEM_CALL && process_read_memory(mend->tid, place, &stack, sizeof stack) > 0 &&
        !machine_has_left_handler(mend->tid, first, (uintptr_t)stack.ss_sp + stack.ss_size);

    mend->is_asking = false;
    if (is_cut_by_stop && mend->transfer.done) {
        go_on_with_transfer(mend, AFTER_INTERRUPT, 0);
        return;
    }
    machine_return_from_call(mend->tid, first,
                             is_cut_by_stop ? -ERESTARTNOHAND : first->call.result);
    let_go(mend->tid, signal_of(stop));
}

static struct mend *begin(pid_t tid, int stop, const struct stopped_thread *state)
{
    const struct system_call_state *call = &state->call;
    struct mend mend = {tid, .first = *state};

    if (stop >> 8 == PTRACE_EVENT_EXEC) {
        mend.is_exec = mend.is_in_call = true;
        if (!mending_has_lost_rights(tid))
            return NULL;
    } else if (call->number < 0 || ends_calls(tid, stop) ||
               (!must_be_repeated(call) && !transfer_find(tid, call, &mend.transfer))) {
        return NULL;
    } else if (state->may_follow_handler && has_handlers(tid)) {
        mend.is_asking = true;
    } else if (must_be_repeated(call)) {
        machine_return_from_call(tid, state, -ERESTARTNOHAND);
        return NULL;
    }
    ARRAY_PUSH(mends, mend);
    return &mends.items[mends.count - 1];
}

void mending_handle_stop(pid_t tid, int stop, const struct stopped_thread *state)
{
    struct mend *mend = find(tid);

    if (!state || (!mend && !(mend = begin(tid, stop, state))))
        let_go(tid, signal_of(stop));
    else if (mend->is_exec)
        go_on_with_exec(mend, stop, state);
    else if (mend->is_asking)
        go_on_asking(mend, stop);
    else
        go_on_with_transfer(mend, stop, state->call.result);
}
