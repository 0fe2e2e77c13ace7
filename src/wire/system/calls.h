/* Every system call that the agent makes, with the arguments that never vary. The one list lets it
 * work out what a seccomp filter would do to each, and then leave out those that the filter minds.
 *
 * The calls are raw: they set no errno, need no thread-local storage, are no cancellation points,
 * are the same in every libc, and pass other preloaded libraries by. */
#ifndef VIGIL_WIRE_SYSTEM_CALLS_H
#define VIGIL_WIRE_SYSTEM_CALLS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

/* An argument that is not listed is 0. */
#define ANY INT64_MIN
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define OWN_MEMORY (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

/* clang-format off */
#define SYSTEM_CALLS(X) \
    X(GETPID, getpid) X(GETPPID, getppid) X(GETTID, gettid) X(GETUID, getuid) X(GETGID, getgid) \
    X(SLEEP, nanosleep, ANY) \
    X(WAKE, futex, ANY, FUTEX_WAKE, 1) \
    X(GET_NAME, prctl, PR_GET_NAME, ANY) \
    X(GET_LIMIT, prlimit64, 0, ANY, 0, ANY) \
    X(THREAD_CLOCK, clock_gettime, CLOCK_THREAD_CPUTIME_ID, ANY) \
    X(PROCESS_CLOCK, clock_gettime, CLOCK_PROCESS_CPUTIME_ID, ANY) \
    X(TIMER_CREATE, timer_create, ANY, ANY, ANY) \
    X(TIMER_SET, timer_settime, ANY, 0, ANY) \
    X(TIMER_DELETE, timer_delete, ANY) \
    X(MASK, rt_sigprocmask, ANY, ANY, ANY, 8) \
    X(TAKE_SIGNAL, rt_sigtimedwait, ANY, ANY, ANY, 8) \
    X(SIGNAL_STACK, sigaltstack, ANY, ANY) \
    X(KILL, kill, ANY, SIGURG) \
    X(KILL_THREAD, tgkill, ANY, ANY, SIGURG) \
    X(QUEUE, rt_sigqueueinfo, ANY, SIGURG, ANY) \
    X(QUEUE_TO_THREAD, rt_tgsigqueueinfo, ANY, ANY, SIGURG, ANY) \
    X(MAP, mmap, 0, ANY, READ_WRITE, OWN_MEMORY, -1) \
    X(MAP_OVER, mmap, ANY, ANY, READ_WRITE, OWN_MEMORY | MAP_FIXED, -1) \
    X(MAP_FILE, mmap, 0, ANY, READ_WRITE, MAP_SHARED, ANY) \
    X(UNMAP, munmap, ANY, ANY) \
    X(ADVISE, madvise, ANY, ANY, ANY) \
    X(UNPROTECT, mprotect, ANY, ANY, READ_WRITE) \
    X(PROTECT, mprotect, ANY, ANY, PROT_READ) \
    X(LOCK, mlock2, ANY, ANY, ANY) \
    X(UNLOCK, munlock, ANY, ANY) \
    X(READ_MEMORY, process_vm_readv, ANY, ANY, 1, ANY, 1) \
    X(OPEN, openat, AT_FDCWD, ANY, O_RDONLY | O_CLOEXEC) \
    X(OPEN_TO_WRITE, openat, AT_FDCWD, ANY, O_RDWR | O_CLOEXEC) \
    X(CLOSE, close, ANY) \
    X(READ, read, ANY, ANY, ANY) \
    X(READ_AT, pread64, ANY, ANY, ANY, ANY) \
    X(LIST, getdents64, ANY, ANY, ANY) \
    X(STAT, newfstatat, ANY, ANY, ANY, ANY) \
    X(ACCESS, faccessat, AT_FDCWD, ANY, ANY) \
    X(READ_LINK, readlinkat, AT_FDCWD, ANY, ANY, ANY) \
    X(GETCWD, getcwd, ANY, ANY) \
    X(GET_SEALS, fcntl, ANY, F_GET_SEALS) \
    X(SOCKET, socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK) \
    X(CONNECT, connect, ANY, ANY, ANY) \
    X(POLL, ppoll, ANY, 1, ANY) \
    X(RECEIVE, recvmsg, ANY, ANY, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) \
    /* Those that libc or the kernel makes for the agent. */ \
    X(CLOCK, clock_gettime, CLOCK_MONOTONIC, ANY, ANY, ANY, ANY, ANY) \
    X(ACTION, rt_sigaction, SIGURG, ANY, ANY, 8, ANY, ANY) \
    X(RETURN, rt_sigreturn, ANY, ANY, ANY, ANY, ANY, ANY) \
    /* Those that a ptrace stop can make a thread call, beside READ. */ \
    X(RESTART, restart_syscall, ANY, ANY, ANY, ANY, ANY, ANY) \
    X(WRITE, write, ANY, ANY, ANY, ANY, ANY, ANY) \
    X(SEND_TO, sendto, ANY, ANY, ANY, ANY) \
    X(RECEIVE_FROM, recvfrom, ANY, ANY, ANY, ANY) \
    /* Those by which a program adds a filter. */ \
    X(FILTER, seccomp, SECCOMP_SET_MODE_FILTER, ANY, ANY, ANY, ANY, ANY) \
    X(FILTER_BY_PRCTL, prctl, PR_SET_SECCOMP, ANY, ANY, ANY, ANY, ANY)

enum system_call {
#define NAME_CALL(name, ...) CALL_##name,
    SYSTEM_CALLS(NAME_CALL)
#undef NAME_CALL
    CALL_COUNT
};
/* clang-format on */

typedef uint64_t call_set;
_Static_assert(CALL_COUNT <= 64, "a call_set has a bit for each call");
#define CALL_BIT(name) ((call_set)1 << CALL_##name)
#define ALL_CALLS (~(call_set)0)

struct call_pattern {
    long number;
    int64_t arguments[6];
};

extern const struct call_pattern call_patterns[CALL_COUNT];

/* Those that a filter of this process might not allow. */
extern _Atomic call_set forbidden_calls;

static inline bool calls_are_allowed(call_set calls)
{
    return !(atomic_load(&forbidden_calls) & calls);
}

/* Returns minus the error number on failure, and -EPERM for a call that is forbidden. */
long system_call(enum system_call call, const long arguments[6]);

#define SYSTEM_CALL(name, ...) \
    system_call(CALL_##name, SIX_WORDS(0, ##__VA_ARGS__, 0, 0, 0, 0, 0, 0))
#define SIX_WORDS(unused, a, b, c, d, e, f, ...)                         \
    (const long[6])                                                      \
    {                                                                    \
        (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f) \
    }

/* A signal ends it early, and a sandbox may make it no pause at all. */
void pause_for(int64_t nanoseconds);

#pragma GCC visibility pop

#endif
