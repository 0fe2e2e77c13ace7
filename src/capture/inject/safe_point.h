/* The libraries of a running process, and where one of its threads may safely load another. */
#ifndef VIGIL_CAPTURE_INJECT_SAFE_POINT_H
#define VIGIL_CAPTURE_INJECT_SAFE_POINT_H

#include "capture/sources/ptrace/standstill.h"

enum code_role { CODE_OF_PROGRAM, CODE_OF_LIBC, CODE_OF_LOADER, CODE_OF_ALLOCATOR, CODE_OF_AGENT };

struct mapped_range {
    uint64_t start, end;
    bool is_first_stack, is_vdso;
    struct module *module; /* NULL unless it is code */
    uint64_t bias;
    enum code_role role;
};

typedef ARRAY(struct mapped_range) mapped_ranges;

/* Replaces the ranges with those that the process has now. */
void mapped_ranges_read(mapped_ranges *ranges, struct process *process, pid_t tid);

/* Whether its whole stack shows that the thread is in no allocator, loader or signal handler, and
 * has room. */
bool is_at_safe_point(struct capture *capture, struct process *process,
                      const struct still_thread *thread, const mapped_ranges *ranges);

#endif
