/* Modes that confine themselves. */
#ifndef HOSTILE_SANDBOXES_H
#define HOSTILE_SANDBOXES_H

#include "work.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static void mode_unshare(void)
{
    if (unshare(CLONE_NEWUSER) != 0) {
        if (errno == EINVAL)
            fail("unshare(CLONE_NEWUSER) gave EINVAL: the process has extra threads");
        unsupported("unshare");
    }
    hold_and_work();
}

#define DENY(number)                                     \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (number), 0, 1), \
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)

static void mode_seccomp(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        DENY(SYS_perf_event_open),
        DENY(SYS_ptrace),
        DENY(SYS_process_vm_readv),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {COUNT(rules), rules};

    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0)
        unsupported("seccomp");
    CHECK(syscall(SYS_process_vm_readv, getpid(), NULL, 0L, NULL, 0L, 0L) < 0 && errno == EPERM);
    hold_and_work();
}

#endif
