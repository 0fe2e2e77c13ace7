/* The file in which a process names its generated code, by either of perf's conventions:
 * /tmp/perf-PID.map, or a jit-PID.dump that it maps into its memory. */
#ifndef VIGIL_RUNTIME_JIT_NAME_FILE_H
#define VIGIL_RUNTIME_JIT_NAME_FILE_H

#include "runtime/jit/announcements.h"

#include <sys/types.h>

struct name_file {
    pid_t pid, inner_pid;
    uid_t owner;
    int64_t started; /* when the process did, in real time */
    int folder;      /* its /tmp, which must outlast it */
    int64_t next_search;

    int fd; /* -1 until there is one */
    bool is_dump, has_own_times;
    bool is_foreign; /* Another user's was ignored. */
    off_t offset;
    int64_t modified, read_at;
    uint64_t tail_hash; /* of the bytes before `offset` */
};

void name_file_begin(struct name_file *file, pid_t pid);
void name_file_end(struct name_file *file);
/* Adds what has been written since the last call. */
void name_file_read(struct name_file *file, struct announcements *all);

#endif
