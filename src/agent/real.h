/* The next definition of each function that the agent replaces. */
#ifndef VIGIL_AGENT_REAL_H
#define VIGIL_AGENT_REAL_H

#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/signalfd.h>
#include <threads.h>
#include <unistd.h>

/* The allocator comes first, because looking the others up may allocate. */
/* clang-format off */
#define REAL_FUNCTIONS(X) \
    X(malloc) X(calloc) X(realloc) X(free) X(posix_memalign) X(aligned_alloc) X(memalign) \
    X(valloc) X(pvalloc) X(mmap) X(munmap) X(mremap) X(pthread_create) X(thrd_create) \
    X(sigaction) X(signal) X(sysv_signal) X(pthread_sigmask) X(sigprocmask) X(sigaltstack) \
    X(sigsuspend) X(ppoll) X(pselect) X(epoll_pwait) X(mlockall) X(execve) X(execvpe) X(fexecve) \
    X(execveat) X(posix_spawn) X(posix_spawnp) X(system) X(popen) X(_exit) X(raise) X(tgkill) \
    X(pthread_kill) X(sigwait) X(sigwaitinfo) X(sigtimedwait) X(signalfd)
/* clang-format on */

#define OLDEST_GLIBC "GLIBC_2.2.5"

struct real {
#define DECLARE(name) __typeof__(name) *(name);
    REAL_FUNCTIONS(DECLARE)
#undef DECLARE
    __typeof__(pthread_kill) *old_pthread_kill;
    _Atomic bool found;
};

extern struct real real __attribute__((visibility("hidden")));

/* False if this thread is already within the search. */
bool real_find(void);

#define REAL(name) (real.found ? (void)0 : (void)real_find(), real.name)

/* Whether the program's calls of `name` reach `function`, rather than a definition of its own. */
bool is_first_definition(const char *name, const void *function);

#endif
