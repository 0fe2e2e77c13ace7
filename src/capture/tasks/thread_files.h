/* A thread's files in /proc. They stay open between visits, since opening costs more than reading.
 */
#ifndef VIGIL_CAPTURE_TASKS_THREAD_FILES_H
#define VIGIL_CAPTURE_TASKS_THREAD_FILES_H

#include <stdbool.h>
#include <stddef.h>

struct thread;

enum thread_file {
    THREAD_SCHEDSTAT,
    THREAD_STAT,
    THREAD_STATUS,
    THREAD_SYSCALL,
    THREAD_FILE_COUNT
};

/* Zeroed, none is open: each is its descriptor plus one. */
struct thread_files {
    int open[THREAD_FILE_COUNT];
    unsigned openings;
};

/* False, with errno set, if it cannot be read. */
bool thread_file_read(struct thread *thread, enum thread_file file, char *text, size_t size);
void thread_files_close(struct thread *thread);

#endif
