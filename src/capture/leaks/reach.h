/* Which blocks of a snapshot something points to. Any word that could be a pointer counts as one,
 * and all memory that is not the allocator's is a root, less the dead parts of stacks. */
#ifndef VIGIL_CAPTURE_LEAKS_REACH_H
#define VIGIL_CAPTURE_LEAKS_REACH_H

#include "capture/leaks/chunks.h"

struct thread_roots {
    uint64_t sp, descriptor;
    bool is_on_own_stack; /* Nothing below `sp` is alive, then. */
};

struct roots {
    ARRAY(struct thread_roots) threads;
    ARRAY(uint64_t) registers;
};

/* A block that the recorder knows, and wants a verdict on. */
struct suspect {
    uint64_t address;
    int64_t site, objects, bytes;
    double variance;
};

typedef ARRAY(struct suspect) suspect_list;

/* Keeps only the suspects that are blocks in use, and that nothing reaches. */
void keep_unreachable(suspect_list *suspects, struct snapshot *snapshot, struct chunks *chunks,
                      const struct roots *roots);

#endif
