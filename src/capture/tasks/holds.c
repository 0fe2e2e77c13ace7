#include "capture/tasks/holds.h"

#include "arch/machine.h"
#include "capture/sources/ptrace/permission.h"

#include <errno.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

/* Of a process's life. Only one tracer can hold a thread, and a debugger must get its turn. */
#define LONGEST_HOLD (3 * SECOND)
#define LONGEST_START SECOND
/* A sanitizer reserves more, and its leak check fails beside a tracer. */
#define LARGEST_ADDRESS_SPACE (UINT64_C(2) << 40)

enum { ERESTART_RESTARTBLOCK = 516 };

struct held_thread {
    pid_t tid, pid;
    int64_t until; /* 0 once it has been asked to stop and go */
};

/* Tracees belong to the process, not to a recording. */
static ARRAY(struct held_thread) holds;
static bool has_ended;

/* The command's start. Its first thread and a new one stop in either order, and both wait for the
 * other. The keeper then waits for the rest of the start, which it could only disturb. */
static struct {
    pid_t pid, newborn, keeper;
    bool has_executed, is_giving_birth;
} start;

static struct held_thread *find(pid_t tid)
{
    ARRAY_EACH (hold, holds)
        if (hold->tid == tid || !tid)
            return hold;
    return NULL;
}

static void *as_data(long value)
{
    return (void *)(uintptr_t)value;
}

static bool gains_rights(const char *program)
{
    struct stat file;

    return stat(program, &file) != 0 || (file.st_mode & (S_ISUID | S_ISGID)) ||
           getxattr(program, "security.capability", NULL, 0) > 0;
}

void holds_begin(struct capture *capture, struct thread *first, const char *program)
{
    if (!capture_wants(capture, PROFILE_HEAP) || !capture->has_proc || gains_rights(program) ||
        !file_has_own_heap(program) || !ptrace_is_trusted() ||
        ptrace(PTRACE_SEIZE, first->tid, NULL, as_data(PTRACE_O_TRACEEXEC | PTRACE_O_TRACECLONE)))
        return;
    start.pid = first->tid;
    ARRAY_PUSH(holds, (struct held_thread){start.pid, start.pid, clock_now() + LONGEST_START});
}

static bool suits(pid_t pid, pid_t tid, struct task_stat *stat)
{
    return proc_stat(pid, tid, stat) && stat->virtual_size < LARGEST_ADDRESS_SPACE &&
           stat->born + LONGEST_HOLD > clock_now();
}

static void end_start(void)
{
    struct task_stat stat;

    if (start.newborn)
        ptrace(PTRACE_DETACH, start.newborn, NULL, NULL);
    if (start.keeper && !has_ended && suits(start.pid, start.keeper, &stat) &&
        ptrace(PTRACE_SETOPTIONS, start.keeper, NULL, as_data(PTRACE_O_TRACEEXIT)) == 0) {
        ptrace(PTRACE_CONT, start.keeper, NULL, NULL);
        ARRAY_PUSH(holds, (struct held_thread){start.keeper, start.pid, stat.born + LONGEST_HOLD});
    } else if (start.keeper) {
        ptrace(PTRACE_DETACH, start.keeper, NULL, NULL);
    }
    memset(&start, 0, sizeof start);
}

void holds_forget(pid_t tid)
{
    struct held_thread *hold = find(tid);

    if (hold)
        *hold = holds.items[--holds.count];
    if (tid == start.pid)
        end_start();
}

static void let_go_of_start(void)
{
    const pid_t pid = start.pid;

    holds_forget(pid);
    ptrace(PTRACE_DETACH, pid, NULL, NULL);
}

static void handle_birth(struct capture *capture)
{
    struct process *process = capture ? tree_process(capture->tree, start.pid) : NULL;
    const enum birth birth = process ? runtimes_see_birth(capture, process) : BIRTH_AFTER_START;

    if (birth == BIRTH_AFTER_START || !find(start.pid)->until) {
        let_go_of_start();
        return;
    }
    if (birth == BIRTH_OF_KEEPER && !start.keeper)
        start.keeper = thread_begin(capture, process, start.newborn, clock_now())->tid;
    else
        ptrace(PTRACE_DETACH, start.newborn, NULL, NULL);
    start.newborn = start.is_giving_birth = 0;
    ptrace(PTRACE_CONT, start.pid, NULL, NULL);
}

static bool take_stop_in_start(struct capture *capture, pid_t tid, int stop)
{
    if (tid != start.pid) {
        start.newborn = tid;
    } else if (stop >> 8 == PTRACE_EVENT_CLONE) {
        start.is_giving_birth = true;
    } else if (stop >> 8 == PTRACE_EVENT_EXEC && !start.has_executed) {
        start.has_executed = true;
        ptrace(PTRACE_CONT, tid, NULL, NULL);
    } else if (stop == SIGURG) { /* the timer engine's */
        ptrace(PTRACE_CONT, tid, NULL, as_data(stop));
    } else {
        holds_forget(tid);
        return false;
    }
    if (start.newborn && start.is_giving_birth)
        handle_birth(capture);
    return true;
}

static bool is_newborn(pid_t tid)
{
    return start.pid && proc_status_field(tid, tid, "Tgid") == start.pid;
}

bool holds_include(pid_t tid)
{
    return find(tid) || (tid && is_newborn(tid));
}

/* The kernel would go on with a sleep by a call of another number, which a sandbox might punish. */
static void end_sleep(pid_t tid)
{
    struct stopped_thread state;

    if (machine_read_stopped(tid, &state) && state.call.number >= 0 &&
        state.call.result == -ERESTART_RESTARTBLOCK)
        machine_return_from_call(tid, &state, -EINTR);
}

bool holds_take_stop(struct capture *capture, pid_t tid, int stop)
{
    const struct held_thread *hold = find(tid);

    if (!hold || tid == start.pid)
        return take_stop_in_start(capture, tid, stop);

    struct process *process = capture ? tree_process(capture->tree, hold->pid) : NULL;
    const int event = stop >> 8;

    if (!event && hold->until) {
        end_sleep(tid);
        ptrace(PTRACE_CONT, tid, NULL, as_data(stop));
        return true;
    }
    if (event == PTRACE_EVENT_EXIT && process)
        runtimes_read_heap(capture, process, true);
    holds_forget(tid);
    end_sleep(tid);
    /* A job-control stop stays in force by itself. */
    ptrace(PTRACE_DETACH, tid, NULL, as_data(event ? 0 : stop));
    return true;
}

static void ask_to_go(struct held_thread *hold)
{
    hold->until = 0;
    ptrace(PTRACE_INTERRUPT, hold->tid, NULL, NULL);
}

static bool has_other_tracer(pid_t pid)
{
    const int64_t tracer = proc_status_field(pid, pid, "TracerPid");

    return tracer > 0 && tracer != getpid();
}

static void take_hold(struct capture *capture, struct process *process, int64_t now)
{
    const pid_t tid = runtimes_take_keeper(process);
    struct task_stat stat;

    if (!tid || find(tid) || !suits(process->pid, tid, &stat) || stat.is_ending ||
        has_other_tracer(process->pid))
        return;
    thread_begin(capture, process, tid, MIN(stat.born, now));
    if (ptrace_is_trusted() && ptrace(PTRACE_SEIZE, tid, NULL, as_data(PTRACE_O_TRACEEXIT)) == 0)
        ARRAY_PUSH(holds, (struct held_thread){tid, process->pid, stat.born + LONGEST_HOLD});
}

/* Each of its threads is born traced. */
static void keep_from_engine(struct process *starting)
{
    ARRAY_EACH (thread, starting->threads)
        (*thread)->is_traced = false;
}

void holds_tend(struct capture *capture, int64_t now)
{
    ARRAY_EACH (process, capture->tree->processes)
        if ((*process)->pid == start.pid)
            keep_from_engine(*process);
        else if (!has_ended)
            take_hold(capture, *process, now);
    ARRAY_EACH (hold, holds) {
        struct thread *thread = tree_thread(capture->tree, hold->tid);

        /* The ptrace engine gets it back afterwards. */
        if (thread)
            thread->is_traced = false;
        if (hold->until && now >= hold->until)
            ask_to_go(hold);
    }
}

void holds_end(void)
{
    has_ended = true;
    ARRAY_EACH (hold, holds)
        ask_to_go(hold);
}

void holds_abandon(void)
{
    ptrace(PTRACE_DETACH, start.newborn, NULL, NULL);
    ptrace(PTRACE_DETACH, start.keeper, NULL, NULL);
    ARRAY_EACH (hold, holds)
        ptrace(PTRACE_DETACH, hold->tid, NULL, NULL);
}
