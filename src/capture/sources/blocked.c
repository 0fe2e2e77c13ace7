/* /proc/PID/task/TID/syscall gives a blocked thread's call, SP and PC. Its stack is read while it
 * sleeps on, and believed only if the thread can be shown not to have moved meanwhile. */
#include "capture/sources/blocked.h"

#include "arch/machine.h"
#include "capture/blame/awaited.h"
#include "capture/blame/releases.h"
#include "capture/sources/channel.h"
#include "capture/sources/thread_poller.h"
#include "capture/stacks/stacks.h"
#include "capture/tasks/discovery.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

enum { CALL_TEXT_SIZE = 256 };

struct call {
    int64_t number; /* -1 outside a system call */
    uint64_t arguments[6];
    struct registers registers;
};

static struct call parse_call(char *at)
{
    struct call call = {strtoll(at, &at, 10), .registers.known = PC_AND_SP};

    for (size_t i = 0; i < COUNT(call.arguments) && call.number >= 0; i++)
        call.arguments[i] = strtoull(at, &at, 16);
    if (call.number >= 0)
        machine_registers_from_call(call.arguments, &call.registers);
    call.registers.value[REGISTER_SP] = strtoull(at, &at, 16);
    call.registers.value[REGISTER_PC] = strtoull(at, &at, 16);
    return call;
}

static bool is_terminal(dev_t device)
{
    enum { CONSOLE = 4, AUXILIARY = 5, FIRST_PSEUDO = 136, LAST_PSEUDO = 143, USB_SERIAL = 188 };
    const unsigned driver = major(device);

    return driver == CONSOLE || driver == AUXILIARY || driver == USB_SERIAL ||
           (driver >= FIRST_PSEUDO && driver <= LAST_PSEUDO);
}

static enum descriptor_kind classify_descriptor(const struct thread *thread,
                                                const struct wait_kind *kind,
                                                struct awaited *awaited)
{
    const int fd = kind->descriptor;
    char path[96];
    struct statx info;

    if (fd < 0)
        return DESCRIPTOR_NONE;
    snprintf(path, sizeof path, "/proc/%d/task/%d/fd/%d", thread->process->pid, thread->tid, fd);
    /* Without asking a file server, which may be what the thread is stuck on. */
    if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &info) != 0)
        return DESCRIPTOR_NONE;
    *awaited = awaited_by_descriptor(kind->name, info.stx_mode, info.stx_ino, fd);
    if (S_ISFIFO(info.stx_mode))
        return DESCRIPTOR_PIPE;
    if (S_ISSOCK(info.stx_mode))
        return DESCRIPTOR_SOCKET;
    if (S_ISCHR(info.stx_mode))
        return is_terminal(makedev(info.stx_rdev_major, info.stx_rdev_minor)) ? DESCRIPTOR_TERMINAL
                                                                              : DESCRIPTOR_OTHER;
    return (info.stx_mode & S_IFMT) ? DESCRIPTOR_FILE : DESCRIPTOR_OTHER;
}

static int64_t admit_unreadable(struct capture *capture, const struct thread *thread, int cause)
{
    if (cause != ESRCH && cause != ENOENT)
        capture_warn(capture, "unreadable waits",
                     "The waits of %s have no stacks, because its memory may not be read (%s): %s.",
                     thread->process->name, strerror(cause),
                     proc_tracing_refusal(capture->mode == STARTED_BY_RUN));
    return stacks_add_name(capture->stacks, 0, FRAME_UNSAMPLED);
}

/* A thread that switches faster than its stack can be read is accepted if it is back in the same
 * call with the same arguments, SP and PC, and the stack is whole. */
static bool stayed_put(struct thread *thread, const char *call_text, const struct unwound *unwound)
{
    const struct schedule before = thread->schedule;
    char again[CALL_TEXT_SIZE];
    const bool has_run =
        !thread_read_schedule(thread) || thread->schedule.switches != before.switches;

    thread->schedule = before;
    return !has_run || (unwound->end == UNWIND_COMPLETE &&
                        thread_file_read(thread, THREAD_SYSCALL, again, sizeof again) &&
                        strcmp(again, call_text) == 0);
}

/* 0 if the thread moved. */
static int64_t read_stack(struct capture *capture, struct thread *thread, const struct call *call,
                          const char *call_text)
{
    const struct unwound *unwound =
        stacks_unwind_in_place(capture->stacks, thread, &call->registers);

    if (!unwound)
        return admit_unreadable(capture, thread, errno);
    unwound = runtimes_merge(capture, thread, MOMENT_AT_REST, unwound);
    return stayed_put(thread, call_text, unwound)
               ? stacks_add(capture->stacks, thread->process, unwound, 0)
               : 0;
}

static enum thread_state state_from_letter(char letter, enum thread_state otherwise)
{
    if (letter == 'T' || letter == 't')
        return STATE_STOPPED;
    return letter == 'D' && otherwise == STATE_OTHER ? STATE_IO : otherwise;
}

static bool has_children(const struct capture *capture, const struct process *parent)
{
    ARRAY_EACH (process, capture->tree->processes)
        if ((*process)->parent_pid == parent->pid)
            return true;
    return false;
}

static struct sighting describe_wait(struct capture *capture, struct thread *thread,
                                     char *call_text, char letter)
{
    const struct call call = parse_call(call_text);
    const struct wait_kind kind = machine_classify_wait(call.number, call.arguments);
    const enum thread_state state = state_from_letter(letter, kind.state);
    struct awaited awaited =
        awaited_by_call(thread, state == STATE_STOPPED ? NULL : kind.name, call.arguments);
    const bool is_gil =
        state == STATE_LOCK && runtimes_is_gil(thread, call.arguments[0], &(pid_t){0});

    awaited.flags |= is_gil ? AWAITED_GIL : 0;
    /* At once, since the wait may end while its stack is read. */
    if (awaited.kind == AWAITS_FUTEX)
        releases_watch(capture, thread, &awaited);

    struct sighting sighting = {
        SEEN_BLOCKED,
        {read_stack(capture, thread, &call, call_text), thread->labels, is_gil ? STATE_GIL : state,
         .awaited = awaited},
        hash_mix(call.registers.value[REGISTER_SP]) ^ call.registers.value[REGISTER_PC],
    };
    const struct wait *earlier = wall_wait_at(thread, sighting.place);
    char leaf[48];

    if (earlier && state != STATE_STOPPED && (!sighting.wait.stack || kind.is_restart)) {
        sighting.wait = *earlier;
        sighting.wait.labels = thread->labels;
        sighting.wait.awaited = awaited.kind ? awaited : earlier->awaited;
        return sighting;
    }
    /* Its blocked time waits for a sighting that holds. */
    if (!sighting.wait.stack)
        return (struct sighting){SEEN_ACTIVE};
    if (state == STATE_SLEEP && awaited.kind == AWAITS_CHILD &&
        has_children(capture, thread->process))
        sighting.wait.state = STATE_CHILD;
    runtimes_claim(capture, thread, &sighting.wait);
    if (state == STATE_STOPPED || call.number < 0)
        return sighting;
    if (kind.name)
        snprintf(leaf, sizeof leaf, "sys_%s", kind.name);
    else
        snprintf(leaf, sizeof leaf, "sys_%lld", (long long)call.number);
    sighting.wait.stack = stacks_add_name(capture->stacks, sighting.wait.stack, leaf);
    sighting.wait.descriptor = classify_descriptor(thread, &kind, &sighting.wait.awaited);
    return sighting;
}

/* The last messages of the image before an exec may still be in the ring. They get one round. */
static bool postpone_new_image(const struct capture *capture, struct thread *thread,
                               const struct task_stat *stat)
{
    struct process *process = thread->process;

    if (process->has_perf || !stat->stack_start || stat->stack_start == process->stack_start ||
        stat->stack_start == process->postponed_start || !capture->channel ||
        !channel_has_messages(capture->channel))
        return false;
    process->postponed_start = stat->stack_start;
    thread->visited.switches--; /* so that the next visit looks again */
    return true;
}

struct sighting blocked_look(struct capture *capture, struct thread *thread, int64_t now)
{
    const bool wants_stack = capture_wants(capture, PROFILE_WALL);
    char text[STAT_SIZE];
    struct task_stat stat;

    if (!thread_file_read(thread, THREAD_STAT, text, sizeof text) ||
        !proc_parse_stat(text, &stat) || stat.is_ending)
        return (struct sighting){SEEN_ENDING};
    if (postpone_new_image(capture, thread, &stat) ||
        !discovery_review(capture, thread, &stat, now))
        return (struct sighting){SEEN_REPLACED};
    if (stat.state == 'R')
        return (struct sighting){SEEN_ACTIVE};
    if (!wants_stack)
        return (struct sighting){SEEN_BLOCKED};
    if (thread_file_read(thread, THREAD_SYSCALL, text, sizeof text))
        return *text == 'r' ? (struct sighting){SEEN_ACTIVE}
                            : describe_wait(capture, thread, text, stat.state);
    return (struct sighting){SEEN_BLOCKED,
                             {admit_unreadable(capture, thread, errno), thread->labels,
                              state_from_letter(stat.state, STATE_OTHER)}};
}
