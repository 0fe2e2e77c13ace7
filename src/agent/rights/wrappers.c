/* The calls by which a process changes its rights, or makes a child with other rights. */
#include "agent/rights/rights.h"

#include "agent/loader/real.h"
#include "agent/locks/releases.h"
#include "agent/stack.h"

#include <linux/seccomp.h>
#include <stdarg.h>
#include <sys/syscall.h>

/* setfsuid and setfsgid return the old id, so the result says nothing of a change. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the two lists bring their own. */
#define MAY_CHANGE_RIGHTS(name, parameters, arguments) \
    EXPORT int name parameters                         \
    {                                                  \
        const int result = REAL(name) arguments;       \
        separate_if_changed();                         \
        return result;                                 \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* clang-format off */
MAY_CHANGE_RIGHTS(setuid, (uid_t id), (id))
MAY_CHANGE_RIGHTS(seteuid, (uid_t id), (id))
MAY_CHANGE_RIGHTS(setfsuid, (uid_t id), (id))
MAY_CHANGE_RIGHTS(setreuid, (uid_t id, uid_t effective), (id, effective))
MAY_CHANGE_RIGHTS(setresuid, (uid_t id, uid_t effective, uid_t saved), (id, effective, saved))
MAY_CHANGE_RIGHTS(setgid, (gid_t id), (id))
MAY_CHANGE_RIGHTS(setegid, (gid_t id), (id))
MAY_CHANGE_RIGHTS(setfsgid, (gid_t id), (id))
MAY_CHANGE_RIGHTS(setregid, (gid_t id, gid_t effective), (id, effective))
MAY_CHANGE_RIGHTS(setresgid, (gid_t id, gid_t effective, gid_t saved), (id, effective, saved))
MAY_CHANGE_RIGHTS(setgroups, (size_t count, const gid_t *groups), (count, groups))
MAY_CHANGE_RIGHTS(initgroups, (const char *user, gid_t group), (user, group))
MAY_CHANGE_RIGHTS(capset, (void *header, const void *data), (header, data))
MAY_CHANGE_RIGHTS(chroot, (const char *root), (root))
MAY_CHANGE_RIGHTS(pivot_root, (const char *root, const char *put_old), (root, put_old))
/* clang-format on */

/* `kinds` are unshare's flags, or setns's, where 0 is any kind. */
static void before_namespaces(long kinds)
{
    if (kinds && !(kinds & ~(CLONE_FILES | CLONE_FS | CLONE_SYSVSEM)))
        return;
    separate_before_change();
    if (!kinds || (kinds & CLONE_NEWPID))
        separate_future_children();
}

EXPORT int unshare(int flags)
{
    before_namespaces(flags | CLONE_FS);
    return REAL(unshare)(flags);
}

EXPORT int setns(int fd, int kinds)
{
    before_namespaces(kinds);
    return REAL(setns)(fd, kinds);
}

struct clone_start {
    int (*body)(void *);
    void *argument;
    int flags;
    struct shared_header *memory;
};

static int start_clone(void *context)
{
    const struct clone_start *start = context;

    separation_after_fork(start->memory, (uint32_t)start->flags, true);
    return start->body(start->argument);
}

EXPORT int clone(int (*body)(void *), void *stack, int flags, void *argument, ...)
{
    va_list rest;

    va_start(rest, argument);

    pid_t *parent_tid = va_arg(rest, pid_t *);
    void *storage = va_arg(rest, void *);
    pid_t *child_tid = va_arg(rest, pid_t *);

    va_end(rest);
    if (!body || (flags & CLONE_VM))
        return REAL(clone)(body, stack, flags, argument, parent_tid, storage, child_tid);

    struct clone_start start = {body, argument, flags, separation_before_fork((uint32_t)flags)};
    const int child =
        REAL(clone)(start_clone, stack, flags, &start, parent_tid, storage, child_tid);

    separation_after_fork(start.memory, (uint32_t)flags, false);
    return child;
}

EXPORT pid_t _Fork(void)
{
    struct shared_header *memory = separation_before_fork(0);
    const pid_t child = REAL(_Fork)();

    separation_after_fork(memory, 0, child == 0);
    return child;
}

/* A call of `syscall` or `prctl`, with every word that it may have been given. */
struct raw_call {
    bool is_prctl;
    long number, words[6];
};

static long perform(const struct raw_call *call)
{
    const long *w = call->words;

    return call->is_prctl ? REAL(prctl)((int)w[0], w[1], w[2], w[3], w[4])
                          : REAL(syscall)(call->number, w[0], w[1], w[2], w[3], w[4], w[5]);
}

/* Libraries probe the kernel with a filter that it cannot read. */
static bool is_whole_filter(const struct sock_fprog *filter)
{
    return memory_is_readable(filter, sizeof *filter) && filter->len &&
           memory_is_readable(filter->filter, filter->len * sizeof *filter->filter);
}

static long confine(const struct raw_call *call, bool is_strict)
{
    const struct sock_fprog *filter = is_strict ? NULL : (const void *)call->words[2];

    if (!is_strict && !is_whole_filter(filter))
        return perform(call);

    const struct unconfined before = sandbox_prepare(filter);
    const long result = perform(call);

    if (result < 0)
        sandbox_undo(&before);
    return result;
}

static long fork_raw(const struct raw_call *call, uint64_t flags)
{
    struct shared_header *memory = separation_before_fork(flags);
    const long child = perform(call);

    separation_after_fork(memory, flags, child == 0);
    return child;
}

static long change_process(const struct raw_call *call)
{
    const int option = (int)call->words[0];

    if (option == PR_SET_SECCOMP &&
        (call->words[1] == SECCOMP_MODE_STRICT || call->words[1] == SECCOMP_MODE_FILTER))
        return confine(call, call->words[1] == SECCOMP_MODE_STRICT);
    /* It asks that even its own user be kept out of its memory. */
    if (option == PR_SET_DUMPABLE && !(int)call->words[1])
        separate_before_change();
    return perform(call);
}

EXPORT int prctl(int option, ...)
{
    struct raw_call call = {true, SYS_prctl, {option}};
    va_list rest;

    va_start(rest, option);
    for (size_t i = 1; i < 5; i++)
        call.words[i] = va_arg(rest, long);
    va_end(rest);
    return (int)change_process(&call);
}

enum { CLONE3_FLAGS = 0, CLONE3_STACK = 5, CLONE3_WORDS = 8 };

/* A child that gets a stack of its own must not return through the agent. */
static bool is_plain_fork(long number, long first, long second)
{
    const uint64_t *arguments = (const void *)first;

    if (number == SYS_clone)
        return !(first & CLONE_VM) && !second;
    return memory_is_readable(arguments, CLONE3_WORDS * sizeof *arguments) &&
           !(arguments[CLONE3_FLAGS] & CLONE_VM) && !arguments[CLONE3_STACK];
}

__attribute__((noinline)) static long watch_call(long number, long a, long b, long c, long d,
                                                 long e, long f)
{
    const struct raw_call call = {false, number, {a, b, c, d, e, f}};

    switch (number) {
    case SYS_prctl:
        return change_process(&call);
    case SYS_seccomp:
        return (int)a == SECCOMP_SET_MODE_FILTER                    ? confine(&call, false)
               : (int)a == SECCOMP_SET_MODE_STRICT && !(int)b && !c ? confine(&call, true)
                                                                    : perform(&call);
    case SYS_landlock_restrict_self:
        separate_before_change();
        return perform(&call);
    case SYS_unshare:
    case SYS_setns:
        before_namespaces(number == SYS_setns ? (int)b : (int)a | CLONE_FS);
        return perform(&call);
    case SYS_clone:
        return fork_raw(&call, (uint32_t)a);
    case SYS_clone3:
        return fork_raw(&call, ((const uint64_t *)a)[CLONE3_FLAGS]);
#ifdef SYS_fork
    case SYS_fork:
        return fork_raw(&call, 0);
#endif
    case SYS_execve:
        return exec_raw((const char *)a, (char *const *)b, (char *const *)c);
    default:
        break;
    }

    const long result = perform(&call);

    separate_if_changed();
    return result;
}

/* Not variadic, so that both ways on are jumps, and leave the stack as the caller made it. */
EXPORT long watched_syscall(long number, long a, long b, long c, long d, long e,
                            long f) __asm__("syscall");

long watched_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    switch (number) {
    case SYS_clone:
    case SYS_clone3:
        if (!is_plain_fork(number, a, b))
            break;
        __attribute__((fallthrough));
#ifdef SYS_fork
    case SYS_fork:
#endif
    case SYS_prctl:
    case SYS_seccomp:
    case SYS_landlock_restrict_self:
    case SYS_unshare:
    case SYS_setns:
    case SYS_execve:
    case SYS_setuid:
    case SYS_setreuid:
    case SYS_setresuid:
    case SYS_setfsuid:
    case SYS_setgid:
    case SYS_setregid:
    case SYS_setresgid:
    case SYS_setfsgid:
    case SYS_setgroups:
    case SYS_capset:
    case SYS_chroot:
    case SYS_pivot_root:
        return watch_call(number, a, b, c, d, e, f);
    case SYS_futex:
        if (futex_is_watched((uintptr_t)a))
            return locks_wake_watched(number, a, b, c, d, e, f);
        break;
    default:
        break;
    }
    return REAL(syscall)(number, a, b, c, d, e, f);
}
