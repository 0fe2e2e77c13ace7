/* Preloaded into Vigil, it holds up one read in six, as a busy machine does now and then. The
 * profiled program does not get it. */
#define _GNU_SOURCE
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

__attribute__((constructor)) static void begin(void)
{
    unsetenv("LD_PRELOAD");
    srand48(getpid());
}

ssize_t pread(int fd, void *buffer, size_t size, off_t offset)
{
    if (lrand48() % 6 == 0)
        usleep((useconds_t)(lrand48() % 4000));
    return syscall(SYS_pread64, fd, buffer, size, offset);
}

ssize_t read(int fd, void *buffer, size_t size)
{
    if (lrand48() % 6 == 0)
        usleep((useconds_t)(lrand48() % 4000));
    return syscall(SYS_read, fd, buffer, size);
}
