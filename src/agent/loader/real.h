/* The next definition of each function that the agent replaces, and of those that it needs but
 * that some libc lacks. */
#ifndef VIGIL_AGENT_LOADER_REAL_H
#define VIGIL_AGENT_LOADER_REAL_H

#include <grp.h>
#include <link.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/fsuid.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

/* libc has these, but no header for them. */
int capset(void *header, const void *data);
int pivot_root(const char *new_root, const char *put_old);

/* clang-format off */
#define REAL_FUNCTIONS(X) \
    X(malloc) X(calloc) X(realloc) X(free) X(posix_memalign) X(aligned_alloc) X(memalign) \
    X(valloc) X(pvalloc) X(mmap) X(munmap) X(mremap) X(mlockall) X(dl_iterate_phdr) \
    X(pthread_create) X(thrd_create) X(pthread_key_create) X(pthread_getspecific) \
    X(pthread_setspecific) X(pthread_attr_getstacksize) X(pthread_attr_getsigmask_np) \
    X(pthread_getcpuclockid) X(pthread_setcancelstate) \
    X(pthread_mutex_unlock) X(pthread_rwlock_unlock) X(pthread_cond_signal) \
    X(pthread_cond_broadcast) X(pthread_cond_wait) X(pthread_cond_timedwait) \
    X(pthread_cond_clockwait) X(sem_post) \
    X(sigaction) X(signal) X(sysv_signal) X(pthread_sigmask) X(sigprocmask) X(sigaltstack) \
    X(sigsuspend) X(ppoll) X(pselect) X(epoll_pwait) X(raise) X(tgkill) X(pthread_kill) \
    X(sigwait) X(sigwaitinfo) X(sigtimedwait) X(signalfd) \
    X(execve) X(execvpe) X(fexecve) X(execveat) X(posix_spawn) X(posix_spawnp) X(system) X(popen) \
    X(_exit) X(wait) X(waitpid) X(wait3) X(wait4) X(waitid) \
    X(syscall) X(prctl) X(clone) X(_Fork) X(unshare) X(setns) X(chroot) X(pivot_root) X(capset) \
    X(setuid) X(seteuid) X(setreuid) X(setresuid) X(setfsuid) X(setgid) X(setegid) X(setregid) \
    X(setresgid) X(setfsgid) X(setgroups) X(initgroups)
/* clang-format on */

struct real {
#define DECLARE(name) __typeof__(name) *(name);
    REAL_FUNCTIONS(DECLARE)
#undef DECLARE
    __typeof__(pthread_kill) *old_pthread_kill;
    _Atomic bool found;
};

#pragma GCC visibility push(hidden)

extern struct real real;

void real_find(void);
/* An old glibc has its thread functions only once libpthread is loaded. If the function is still
 * missing, this gives one that fails with ENOSYS. */
void *real_find_late(void *entry, const char *name);

#pragma GCC visibility pop

#define REAL(name) \
    (real.name ? real.name : (__typeof__(real.name))real_find_late((void *)&real.name, #name))

#endif
