#include "capture/sources/ptrace/standstill.h"

#include "base/file.h"
#include "base/text/escape.h"
#include "capture/sources/ptrace/mending.h"
#include "capture/sources/ptrace/permission.h"
#include "capture/stacks/stacks.h"

#include <errno.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATIENCE (2 * SECOND)

static bool is_gone(const struct process *process, pid_t tid)
{
    struct task_stat stat;

    return !proc_stat(process->pid, tid, &stat) || stat.is_ending;
}

/* A stop that was asked for a sample serves as well, and the thread cannot be seized twice. */
static bool take_over_stop(const struct process *process, pid_t tid)
{
    ARRAY_EACH (thread, process->threads)
        if ((*thread)->tid == tid && (*thread)->is_being_stopped) {
            (*thread)->is_being_stopped = false;
            return true;
        }
    return false;
}

static bool ask_to_stop(struct process *process, pid_t tid, pid_list *asked, struct error *error)
{
    struct task_stat stat;

    if (!proc_stat(process->pid, tid, &stat) || stat.is_ending || stat.is_kernel_worker)
        return true;

    const char *objection =
        ptrace_objection(&(struct thread){.process = process, .tid = tid}, &stat);

    if (objection)
        return FAIL(error, "%s", objection);
    if (ptrace(PTRACE_SEIZE, tid, NULL, SEIZE_OPTIONS) == 0) {
        ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
    } else if (!take_over_stop(process, tid)) {
        const int cause = errno;

        return is_gone(process, tid) ||
               FAIL(error,
                    "ptrace cannot stop it (%s); it may be under a debugger, and `vigil doctor` "
                    "shows what this host allows",
                    strerror(cause));
    }
    ARRAY_PUSH(*asked, tid);
    return true;
}

/* One that stops too late is let go by the supervisor, as after a sample. */
static bool wait_for_stop(struct standstill *still, const struct process *process, pid_t tid,
                          int64_t deadline, struct error *error)
{
    struct still_thread thread = {tid};
    siginfo_t info = {0};

    while (waitid(P_PID, (id_t)tid, &info, WSTOPPED | WNOHANG | __WALL) == 0 && !info.si_pid) {
        if (is_gone(process, tid))
            return true;
        if (clock_now() > deadline)
            return FAIL(error, "its thread %d did not stop", tid);
        usleep(20);
    }
    thread.stop = info.si_status;
    if (info.si_pid && machine_read_stopped(tid, &thread.state)) {
        ARRAY_PUSH(still->threads, thread);
        return true;
    }
    mending_handle_stop(tid, thread.stop, NULL);
    return is_gone(process, tid) || FAIL(error, "it runs code for another processor");
}

static bool stop_each(struct standstill *still, struct process *process, const pid_list *tids,
                      struct error *error)
{
    const int64_t deadline = clock_now() + PATIENCE;
    pid_list asked = {0};
    bool is_well = true;

    ARRAY_EACH (tid, *tids)
        is_well = is_well && ask_to_stop(process, *tid, &asked, error);
    ARRAY_EACH (tid, asked)
        is_well &= wait_for_stop(still, process, *tid, deadline, error);
    ARRAY_FREE(asked);
    return is_well;
}

bool standstill_add(struct standstill *still, struct process *process, pid_t tid,
                    struct error *error)
{
    return stop_each(still, process, &(pid_list){&tid, 1}, error);
}

bool standstill_begin(struct standstill *still, struct process *process, pid_t except,
                      struct error *error)
{
    struct map known = {0};
    pid_list all = {0}, fresh = {0};
    bool is_well = true;

    map_put(&known, (uint64_t)except, 1);
    do {
        all.count = fresh.count = 0;
        proc_add_threads(process->pid, &all);
        ARRAY_EACH (tid, all)
            if (!map_put(&known, (uint64_t)*tid, 1))
                ARRAY_PUSH(fresh, *tid);
    } while (fresh.count && (is_well = stop_each(still, process, &fresh, error)));
    map_free(&known);
    ARRAY_FREE(all);
    ARRAY_FREE(fresh);
    return is_well;
}

void standstill_end(struct standstill *still)
{
    ARRAY_EACH (thread, still->threads)
        mending_handle_stop(thread->tid, thread->stop, &thread->state);
    ARRAY_FREE(still->threads);
}

/* A coroutine or a signal handler may run in an array on the stack, with living frames below it.
 * Only a thread's own start is called from libc, by ever higher frames. */
bool is_on_own_stack(struct process *process, const struct unwound *unwound)
{
    uint64_t unused;

    if (!unwound || unwound->end != UNWIND_COMPLETE || unwound->count < 2)
        return false;
    for (size_t i = 1; i < unwound->count; i++)
        if (unwound->frames[i].sp < unwound->frames[i - 1].sp)
            return false;

    const struct module *module =
        address_space_find(process->space, unwound->frames[unwound->count - 2].position, &unused);
    const char *name = module ? path_last_part(module_identity(module)->path) : "";

    return text_starts_with(name, "libc.") || text_starts_with(name, "libc-") ||
           text_starts_with(name, "libpthread");
}

const struct unwound *unwind_still(struct capture *capture, struct process *process, pid_t tid,
                                   const struct registers *registers)
{
    return stacks_unwind_in_place(capture->stacks, &(struct thread){.process = process, .tid = tid},
                                  registers);
}
