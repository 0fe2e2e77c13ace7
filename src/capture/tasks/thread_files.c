#include "capture/tasks/thread_files.h"

#include "capture/tasks/tree.h"

#include <sys/resource.h>
#include <unistd.h>

/* A crowd of threads mostly sleeps, and a sleeper's visit reads only its schedstat. */
enum { FEW_DESCRIPTORS = 256, OPENINGS_OF_ACTIVE = 32 };

static bool may_keep_open(struct thread_files *files, enum thread_file file, int fd)
{
    static struct rlimit limit;

    if (!limit.rlim_cur)
        getrlimit(RLIMIT_NOFILE, &limit);
    return (rlim_t)fd < (file == THREAD_SCHEDSTAT || ++files->openings > OPENINGS_OF_ACTIVE
                             ? limit.rlim_cur * 3 / 4
                             : MIN(FEW_DESCRIPTORS, limit.rlim_cur / 4));
}

bool thread_file_read(struct thread *thread, enum thread_file file, char *text, size_t size)
{
    static const char *const names[] = {[THREAD_SCHEDSTAT] = "schedstat",
                                        [THREAD_STAT] = "stat",
                                        [THREAD_STATUS] = "status",
                                        [THREAD_SYSCALL] = "syscall"};
    int *kept = &thread->files.open[file];
    const int fd =
        *kept ? *kept - 1
              : proc_open("/proc/%d/task/%d/%s", thread->process->pid, thread->tid, names[file]);
    const bool is_read = proc_reread(fd, text, size);

    *kept = is_read && (*kept || may_keep_open(&thread->files, file, fd)) ? fd + 1 : 0;
    if (!*kept && fd >= 0)
        close(fd);
    return is_read;
}

void thread_files_close(struct thread *thread)
{
    for (size_t i = 0; i < THREAD_FILE_COUNT; i++)
        if (thread->files.open[i])
            close(thread->files.open[i] - 1);
    thread->files = (struct thread_files){0};
}
