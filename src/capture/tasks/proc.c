#include "capture/tasks/proc.h"

#include "base/clock.h"
#include "base/file.h"
#include "wire/system/rights.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    PF_EXITING = 4,
    PF_IO_WORKER = 0x10,
    PF_FORKNOEXEC = 0x40,
    PATH_SIZE = 96,
    LARGEST_FILE = 1 << 30
};
enum { EMPTY_SPACE = 1 << 20 }; /* more than one has that holds only the arguments */

/* Numbered as in proc(5). */
enum {
    STAT_PARENT = 4,
    STAT_FLAGS = 9,
    STAT_USER = 14,
    STAT_SYSTEM,
    STAT_CHILDREN_USER,
    STAT_CHILDREN_SYSTEM,
    STAT_START_TIME = 22,
    STAT_VIRTUAL_SIZE,
    STAT_CODE_START = 26,
    STAT_STACK_START = 28
};

static int open_formatted(const char *format, va_list args)
{
    char path[PATH_SIZE];

    vsnprintf(path, sizeof path, format, args);
    return open(path, O_RDONLY | O_CLOEXEC);
}

int proc_open(const char *format, ...)
{
    va_list args;

    va_start(args, format);

    const int fd = open_formatted(format, args);

    va_end(args);
    return fd;
}

bool proc_reread(int fd, char *text, size_t size)
{
    const ssize_t got = fd < 0 ? -1 : pread(fd, text, size - 1, 0);

    text[MAX(got, 0)] = '\0';
    return got > 0;
}

bool proc_read(char *text, size_t size, const char *format, ...)
{
    va_list args;

    va_start(args, format);

    const int fd = open_formatted(format, args);
    const bool read = proc_reread(fd, text, size);

    va_end(args);
    if (fd >= 0)
        close(fd);
    return read;
}

bool proc_read_all(struct buffer *text, const char *format, ...)
{
    char *path = FORMATTED(format);
    const bool is_read = file_read(path, LARGEST_FILE, text, NULL);

    free(path);
    return is_read;
}

int64_t proc_field(const char *text, const char *name)
{
    const size_t length = strlen(name);
    int64_t value = -1;

    for (const char *at = text; (at = strstr(at, name)); at += length) {
        if ((at != text && at[-1] != '\n') || (at[length] != ':' && at[length] != ' '))
            continue;
        for (at += length + 1; *(at += strspn(at, " \t")) >= '0' && *at <= '9';)
            value = strtoll(at, (char **)&at, 10);
        break;
    }
    return value;
}

bool proc_parse_stat(char *text, struct task_stat *stat)
{
    const int64_t tick = SECOND / sysconf(_SC_CLK_TCK);
    uint64_t fields[STAT_STACK_START + 1] = {0};
    char *name = strchr(text, '('), *name_end = strrchr(text, ')');

    if (!name || !name_end || strlen(name_end) < 4)
        return false;

    char *at = name_end + 3;

    for (size_t i = STAT_PARENT; i < COUNT(fields); i++)
        fields[i] = strtoull(at, &at, 10);

    /* In an exec, the stack's start has a value for a while that is not its last. */
    const bool is_executing = !fields[STAT_CODE_START] &&
                              (fields[STAT_STACK_START] || fields[STAT_VIRTUAL_SIZE] < EMPTY_SPACE);

    *stat = (struct task_stat){
        .state = name_end[2],
        .is_ending = strchr("ZX", name_end[2]) || (fields[STAT_FLAGS] & PF_EXITING),
        .is_unexecuted_fork = fields[STAT_FLAGS] & PF_FORKNOEXEC,
        .is_executing = is_executing,
        .is_kernel_worker = fields[STAT_FLAGS] & PF_IO_WORKER,
        .parent = (pid_t)fields[STAT_PARENT],
        .user = (int64_t)fields[STAT_USER] * tick,
        .system = (int64_t)fields[STAT_SYSTEM] * tick,
        .children_user = (int64_t)fields[STAT_CHILDREN_USER] * tick,
        .children_system = (int64_t)fields[STAT_CHILDREN_SYSTEM] * tick,
        .born = (int64_t)fields[STAT_START_TIME] * tick + tick / 2 - clock_read(CLOCK_BOOTTIME) +
                clock_now(),
        .virtual_size = fields[STAT_VIRTUAL_SIZE],
        .stack_start = is_executing ? 0 : fields[STAT_STACK_START],
    };
    snprintf(stat->name, sizeof stat->name, "%.*s", (int)(name_end - name - 1), name + 1);
    return true;
}

bool proc_stat(pid_t pid, pid_t tid, struct task_stat *stat)
{
    char text[STAT_SIZE];

    return (tid ? proc_read(text, sizeof text, "/proc/%d/task/%d/stat", pid, tid)
                : proc_read(text, sizeof text, "/proc/%d/stat", pid)) &&
           proc_parse_stat(text, stat);
}

int64_t proc_status_field(pid_t pid, pid_t tid, const char *name)
{
    char text[STATUS_SIZE];

    proc_read(text, sizeof text, "/proc/%d/task/%d/status", pid, tid);
    return proc_field(text, name);
}

void proc_add_threads(pid_t pid, pid_list *tids)
{
    const int fd = proc_open("/proc/%d/task", pid);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);

    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (entry->d_name[0] != '.')
            ARRAY_PUSH(*tids, (pid_t)strtol(entry->d_name, NULL, 10));
    closedir(folder);
}

void proc_add_children(pid_t pid, pid_t tid, pid_list *pids)
{
    static struct buffer text;

    if (!proc_read_all(&text, "/proc/%d/task/%d/children", pid, tid))
        return;

    char *at = buffer_text(&text);

    for (long child; (child = strtol(at, &at, 10)) > 0;)
        ARRAY_PUSH(*pids, (pid_t)child);
}

uint64_t proc_pid_namespace(pid_t pid)
{
    char path[PATH_SIZE];

    snprintf(path, sizeof path, "/proc/%d/ns/pid", pid);
    return rights_find_namespace(path);
}

const char *proc_tracing_refusal(bool is_descendant)
{
    char level[16] = "";

    if (access("/proc/self/syscall", F_OK) != 0)
        return "this kernel does not offer it, as under gVisor";
    proc_read(level, sizeof level, "/proc/sys/kernel/yama/ptrace_scope");
    if (*level >= '3')
        return "Yama forbids tracing, even to root, until the next boot "
               "(kernel.yama.ptrace_scope=3)";
    if (*level == '2' && geteuid() != 0 && is_descendant)
        return "Yama lets only root trace (use root, or sysctl kernel.yama.ptrace_scope=1)";
    if (*level >= '1' && geteuid() != 0 && !is_descendant)
        return "Yama hides the processes that Vigil did not start (use root, or sysctl "
               "kernel.yama.ptrace_scope=0)";
    return "a setuid or undumpable program needs root, and in a container --cap-add SYS_PTRACE";
}

int64_t process_cpu_time(pid_t pid)
{
    /* The kernel's encoding of a process's scheduler clock. */
    return clock_read((clockid_t)(~(unsigned)pid << 3 | 2));
}

ssize_t process_read_memory(pid_t tid, uint64_t address, void *bytes, size_t size)
{
    const struct iovec local = {bytes, size}, remote = {(void *)address, size};

    return process_vm_readv(tid, &local, 1, &remote, 1, 0);
}

int64_t proc_out_of_memory_kills(void)
{
    struct buffer text = {0};
    const int64_t kills =
        proc_read_all(&text, "/proc/vmstat") ? proc_field(buffer_text(&text), "oom_kill") : 0;

    buffer_free(&text);
    return kills;
}
