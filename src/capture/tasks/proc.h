/* Readers of /proc. Each returns false, with errno, if the task is gone or out of bounds. */
#ifndef VIGIL_CAPTURE_TASKS_PROC_H
#define VIGIL_CAPTURE_TASKS_PROC_H

#include "base/array.h"
#include "base/buffer.h"

#include <sys/types.h>

typedef ARRAY(pid_t) pid_list;

/* Reads a small file into `text` and ends it with a NUL. */
__attribute__((format(printf, 3, 4))) bool proc_read(char *text, size_t size, const char *format,
                                                     ...);
/* For a file that grows with the process, such as its maps. */
__attribute__((format(printf, 2, 3))) bool proc_read_all(struct buffer *text, const char *format,
                                                         ...);
/* As proc_read, from the start of an open file. */
bool proc_reread(int fd, char *text, size_t size);
__attribute__((format(printf, 1, 2))) int proc_open(const char *format, ...);

/* The number after "NAME:" or "NAME " at the start of a line; the last, if there are several. */
int64_t proc_field(const char *text, const char *name);

struct task_stat {
    char name[64];
    char state;
    bool is_ending, is_unexecuted_fork;
    bool is_executing;     /* It has the new program's name, but not yet its code. */
    bool is_kernel_worker; /* as io_uring adds to a process */
    pid_t parent;
    int64_t user, system, children_user, children_system;
    int64_t born; /* monotonic, to a hundredth of a second */
    uint64_t virtual_size;
    uint64_t stack_start; /* differs after an exec; 0 if hidden, and during one */
};

bool proc_parse_stat(char *text, struct task_stat *stat);
/* With a `tid` of 0, the times are those of the whole process. */
bool proc_stat(pid_t pid, pid_t tid, struct task_stat *stat);

enum { STAT_SIZE = 1024, STATUS_SIZE = 8192 };

/* A field of the task's status file, or -1. */
int64_t proc_status_field(pid_t pid, pid_t tid, const char *name);

void proc_add_threads(pid_t pid, pid_list *tids);
void proc_add_children(pid_t pid, pid_t tid, pid_list *pids);
/* By inode; 0 if unknown. */
uint64_t proc_pid_namespace(pid_t pid);
/* The likely reason, with its fix, why a process may not be read or stopped. */
const char *proc_tracing_refusal(bool is_descendant);
/* Of all the threads that the process ever had; -1 if it is gone. */
int64_t process_cpu_time(pid_t pid);
/* Returns the bytes read, which stop at the first hole; or -1. */
ssize_t process_read_memory(pid_t tid, uint64_t address, void *bytes, size_t size);

/* On the whole machine, since it started. */
int64_t proc_out_of_memory_kills(void);

#endif
