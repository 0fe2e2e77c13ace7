#include "base/clock.h"

#ifdef VIGIL_BASE_OLD_LIBC_H

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *mutex, clockid_t clock,
                           const struct timespec *deadline)
{
    const int64_t left = deadline->tv_sec * SECOND + deadline->tv_nsec - clock_read(clock);
    const int64_t now = clock_read(CLOCK_REALTIME);
    const struct timespec due = timespec_of(left < INT64_MAX - now ? now + left : INT64_MAX);

    return pthread_cond_timedwait(condition, mutex, &due);
}

pid_t gettid(void)
{
    return (pid_t)syscall(SYS_gettid);
}

void closefrom(int lowest)
{
    DIR *folder = opendir("/proc/self/fd");

    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        const int fd = (int)strtol(entry->d_name, NULL, 10);

        if (fd >= lowest && fd != dirfd(folder))
            close(fd);
    }
    if (folder)
        closedir(folder);
}

const char *sigabbrev_np(int number)
{
    static const char *const names[] = {
        NULL,   "HUP",  "INT",  "QUIT", "ILL",    "TRAP",   "ABRT",  "BUS",  "FPE",  "KILL", "USR1",
        "SEGV", "USR2", "PIPE", "ALRM", "TERM",   "STKFLT", "CHLD",  "CONT", "STOP", "TSTP", "TTIN",
        "TTOU", "URG",  "XCPU", "XFSZ", "VTALRM", "PROF",   "WINCH", "POLL", "PWR",  "SYS"};

    return number > 0 && number <= SIGSYS ? names[number] : NULL;
}

const char *sigdescr_np(int number)
{
    return strsignal(number);
}

#endif
