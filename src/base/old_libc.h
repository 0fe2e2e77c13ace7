/* What glibc 2.28 and the kernel headers of its time lack. The build puts this before every file
 * where libc has no closefrom, which came last, in 2.34. */
#ifndef VIGIL_BASE_OLD_LIBC_H
#define VIGIL_BASE_OLD_LIBC_H

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* These numbers are the same on every processor. */
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif
#ifndef SYS_clone3
#define SYS_clone3 435
#endif
#ifndef SYS_io_uring_enter
#define SYS_io_uring_enter 426
#endif
#ifndef SYS_openat2
#define SYS_openat2 437
#endif
#ifndef SYS_pidfd_getfd
#define SYS_pidfd_getfd 438
#endif
#ifndef SYS_faccessat2
#define SYS_faccessat2 439
#endif
#ifndef SYS_epoll_pwait2
#define SYS_epoll_pwait2 441
#endif
#ifndef SYS_landlock_restrict_self
#define SYS_landlock_restrict_self 446
#endif
#ifndef SYS_futex_waitv
#define SYS_futex_waitv 449
#endif
#ifndef MREMAP_DONTUNMAP
#define MREMAP_DONTUNMAP 4
#endif

/* The agent looks these up as it runs. */
int pthread_attr_getsigmask_np(const pthread_attr_t *attributes, sigset_t *mask);
int tgkill(pid_t pid, pid_t tid, int number);
int execveat(int folder, const char *path, char *const argv[], char *const envp[], int flags);
pid_t _Fork(void);

/* old_libc.c has these for the command. */
int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *mutex, clockid_t clock,
                           const struct timespec *deadline);
pid_t gettid(void);
void closefrom(int lowest);
const char *sigabbrev_np(int number);
const char *sigdescr_np(int number);

#endif
