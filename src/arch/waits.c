/* What each system call's wait means. Their numbers differ between processors. */
#include "arch/machine.h"

#include "base/alloc.h"

#include <string.h>
#include <sys/syscall.h>

#define CALL(name, state) [SYS_##name] = {#name, STATE_##state, false}
#define ON_DESCRIPTOR(name) [SYS_##name] = {#name, STATE_IO, true}

static const struct {
    const char *name;
    enum thread_state state;
    bool takes_descriptor;
} calls[] = {
    /* clang-format off */
    CALL(nanosleep, SLEEP), CALL(clock_nanosleep, SLEEP),
    CALL(rt_sigsuspend, SLEEP), CALL(rt_sigtimedwait, SLEEP), CALL(restart_syscall, SLEEP),

    CALL(futex, LOCK), CALL(futex_waitv, LOCK), CALL(flock, LOCK), CALL(fcntl, LOCK),
    CALL(semop, LOCK), CALL(semtimedop, LOCK),

    CALL(ppoll, POLL), CALL(pselect6, POLL),
    CALL(epoll_pwait, POLL), CALL(epoll_pwait2, POLL),
    CALL(io_uring_enter, POLL),

    CALL(wait4, CHILD), CALL(waitid, CHILD), CALL(clone, CHILD),
    CALL(clone3, CHILD),

    ON_DESCRIPTOR(read), ON_DESCRIPTOR(write), ON_DESCRIPTOR(readv), ON_DESCRIPTOR(writev),
    ON_DESCRIPTOR(pread64), ON_DESCRIPTOR(pwrite64), ON_DESCRIPTOR(preadv), ON_DESCRIPTOR(pwritev),
    ON_DESCRIPTOR(preadv2), ON_DESCRIPTOR(pwritev2), ON_DESCRIPTOR(recvfrom), ON_DESCRIPTOR(sendto),
    ON_DESCRIPTOR(recvmsg), ON_DESCRIPTOR(sendmsg), ON_DESCRIPTOR(recvmmsg), ON_DESCRIPTOR(sendmmsg),
    ON_DESCRIPTOR(accept), ON_DESCRIPTOR(accept4), ON_DESCRIPTOR(connect), ON_DESCRIPTOR(ioctl),
    ON_DESCRIPTOR(fsync), ON_DESCRIPTOR(fdatasync), ON_DESCRIPTOR(syncfs), ON_DESCRIPTOR(fallocate),
    ON_DESCRIPTOR(sync_file_range), ON_DESCRIPTOR(ftruncate), ON_DESCRIPTOR(getdents64),
    ON_DESCRIPTOR(sendfile), ON_DESCRIPTOR(splice), ON_DESCRIPTOR(vmsplice), ON_DESCRIPTOR(tee),
    ON_DESCRIPTOR(copy_file_range), ON_DESCRIPTOR(fstat), ON_DESCRIPTOR(readahead),
    ON_DESCRIPTOR(fadvise64),

    CALL(openat, IO), CALL(openat2, IO), CALL(close, IO),
    CALL(newfstatat, IO), CALL(statx, IO), CALL(statfs, IO),
    CALL(faccessat, IO), CALL(faccessat2, IO),
    CALL(readlinkat, IO), CALL(renameat, IO), CALL(renameat2, IO),
    CALL(unlinkat, IO), CALL(mkdirat, IO),
    CALL(truncate, IO), CALL(sync, IO), CALL(msync, IO), CALL(io_submit, IO),
    CALL(io_getevents, IO), CALL(io_pgetevents, IO), CALL(msgrcv, IO), CALL(msgsnd, IO),
    CALL(mq_timedreceive, IO), CALL(mq_timedsend, IO),

    CALL(mmap, OTHER), CALL(munmap, OTHER), CALL(mremap, OTHER), CALL(mprotect, OTHER),
    CALL(madvise, OTHER), CALL(brk, OTHER), CALL(mlock, OTHER), CALL(execve, OTHER),
    CALL(execveat, OTHER), CALL(exit, OTHER), CALL(exit_group, OTHER),
    CALL(getrandom, OTHER), CALL(membarrier, OTHER), CALL(sched_setaffinity, OTHER),
    CALL(unshare, OTHER), CALL(kill, OTHER), CALL(tgkill, OTHER),
#ifdef SYS_open /* Newer processors have only their successors. */
    CALL(pause, SLEEP), CALL(poll, POLL), CALL(select, POLL), CALL(epoll_wait, POLL),
    CALL(vfork, CHILD), CALL(open, IO), CALL(creat, IO), CALL(stat, IO),
    CALL(lstat, IO), CALL(access, IO), CALL(readlink, IO), CALL(rename, IO),
    CALL(unlink, IO), CALL(mkdir, IO), CALL(rmdir, IO), CALL(fork, OTHER),
#endif
    /* clang-format on */
};

struct wait_kind machine_classify_wait(int64_t number, const uint64_t arguments[6])
{
    if (number < 0 || number >= (int64_t)COUNT(calls) || !calls[number].name)
        return (struct wait_kind){NULL, STATE_OTHER, -1};

    struct wait_kind kind = {calls[number].name, calls[number].state,
                             calls[number].takes_descriptor ? (int)arguments[0] : -1,
                             number == SYS_restart_syscall};

    /* With nothing to watch, these are only a way to sleep. */
    if (((number == SYS_ppoll || strcmp(kind.name, "poll") == 0) && (uint32_t)arguments[1] == 0) ||
        (strstr(kind.name, "select") && (uint32_t)arguments[0] == 0))
        kind.state = STATE_SLEEP;
    return kind;
}
