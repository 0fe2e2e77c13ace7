#include "capture/sources/ptrace/permission.h"

#include "wire/system/lines.h"
#include "wire/system/rights.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* A new child mostly goes on to exec, or to ask its parent to trace it. */
#define YOUTH (50 * MILLISECOND)
/* Each sanitizer reserves more than this for its shadow or its allocator. */
#define SANITIZER_RESERVATION (UINT64_C(2) << 40)
#define TRIAL_PATIENCE (2 * SECOND)

static enum { UNTRIED, TRUSTED, DISTRUSTED } kernel;

/* It asks as the supervisor does. */
static bool comes_to_stop(pid_t child)
{
    siginfo_t info = {0};

    for (const int64_t deadline = clock_now() + TRIAL_PATIENCE;
         waitid(P_PID, (id_t)child, &info, WEXITED | WSTOPPED | WNOHANG | __WALL) == 0 &&
         !info.si_pid && clock_now() < deadline;)
        usleep(100);
    return info.si_code == CLD_TRAPPED && info.si_status >> 8 == PTRACE_EVENT_STOP;
}

/* gVisor, for one, lets a thread be seized and then reports its stop as a death. */
static bool try_on_scratch_child(void)
{
    const pid_t recorder = getpid(), child = fork();

    /* It holds the recorder's descriptors, so it must not outlive a recorder that is killed. */
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        while (getppid() == recorder)
            pause();
        _exit(0);
    }
    if (child < 0)
        return false;

    /* A refusal does no harm, and is explained where the program's own threads meet it. */
    const bool is_harmless =
        ptrace(PTRACE_SEIZE, child, NULL, SEIZE_OPTIONS) != 0 ||
        (ptrace(PTRACE_INTERRUPT, child, NULL, NULL) == 0 && comes_to_stop(child) &&
         ptrace(PTRACE_DETACH, child, NULL, NULL) == 0);

    kill(child, SIGKILL);
    for (int status; waitpid(child, &status, 0) == child && WIFSTOPPED(status);)
        continue;
    return is_harmless;
}

void ptrace_distrust_kernel(void)
{
    kernel = DISTRUSTED;
}

static void look_for_queue(const char *mapping, void *found)
{
    *(bool *)found |= strstr(mapping, "[io_uring]") || strstr(mapping, "/[aio]");
}

/* A stop can cut a request that runs within the call, or end the wait for several early. */
static bool has_kernel_queue(struct process *process, const struct task_stat *stat)
{
    char path[32];

    if (!process->tracing.has_queue && process->tracing.size_seen != stat->virtual_size) {
        snprintf(path, sizeof path, "/proc/%d/maps", process->pid);
        lines_read(path, look_for_queue, &process->tracing.has_queue);
        process->tracing.size_seen = stat->virtual_size;
    }
    return process->tracing.has_queue;
}

/* After a stop, the thread makes calls that it would not have made alone. */
static bool has_unknown_filter(const struct thread *thread)
{
    static int64_t own = -1;
    char status[STATUS_SIZE];

    own = own < 0 ? rights_read().filters : own;
    proc_read(status, sizeof status, "/proc/%d/task/%d/status", thread->process->pid, thread->tid);
    return MAX(proc_field(status, "Seccomp_filters"), proc_field(status, "Seccomp") > 0) >
           MAX(own, thread->process->tracing.harmless_filters);
}

const char *ptrace_objection(struct thread *thread, const struct task_stat *stat)
{
    if (stat->virtual_size >= SANITIZER_RESERVATION)
        return "it seems to run under a sanitizer, whose leak check fails beside a tracer";
    if (has_kernel_queue(thread->process, stat))
        return "it uses io_uring or AIO, whose requests a stop can cut short";
    if (has_unknown_filter(thread))
        return "its seccomp filter might punish the calls that follow a stop";
    return NULL;
}

bool ptrace_is_trusted(void)
{
    if (kernel == UNTRIED)
        kernel = try_on_scratch_child() ? TRUSTED : DISTRUSTED;
    return kernel == TRUSTED;
}

const char *ptrace_find_obstacle(struct thread *thread)
{
    const pid_t pid = thread->process->pid;
    struct task_stat stat;

    if (!proc_stat(pid, thread->tid, &stat))
        return NULL;
    /* The kernel allows both by one rule, and nothing lies at this address. */
    if (!ptrace_is_trusted() ||
        (process_read_memory(thread->tid, 0, &(char){0}, 1) < 0 && errno == EPERM))
        return "this host refuses it; see `vigil doctor`";
    if (proc_status_field(pid, thread->tid, "TracerPid") > 0)
        return "a debugger has it";
    return ptrace_objection(thread, &stat);
}

bool ptrace_may_stop(struct capture *capture, struct thread *thread, const struct task_stat *stat)
{
    const bool is_forced = capture->options.engine == ENGINE_PTRACE;
    const bool is_young = stat->is_unexecuted_fork && thread->tid == thread->process->pid &&
                          thread->schedule.run < YOUTH;

    if (stat->is_kernel_worker || (is_young && !is_forced) ||
        thread->schedule.run < thread->process->tracing.untouched_until)
        return false;
    if (!ptrace_is_trusted()) {
        capture_warn(capture, "broken ptrace",
                     "No engine can sample %s, so its time is [unsampled]: ptrace cannot stop a "
                     "thread and let it go on this kernel, as under gVisor. For a dynamically "
                     "linked program, try `--engine timer`.",
                     thread->process->name);
        return false;
    }

    const char *objection = is_forced ? NULL : ptrace_objection(thread, stat);

    if (objection)
        capture_warn(capture, objection,
                     "The CPU time of %s is [unsampled]. Only ptrace could sample it here, and %s. "
                     "`--engine ptrace` takes that risk.",
                     thread->process->name, objection);
    return !objection;
}
