/* Has the estimates of a program's sites share out its measured total. */
#ifndef VIGIL_PROFILE_LOAD_MEMORY_SHARES_H
#define VIGIL_PROFILE_LOAD_MEMORY_SHARES_H

#include "profile/load/run.h"

struct heap_share {
    uint64_t group; /* Those of one group share its totals. 0 stays as it is. */
    bool is_total;
    int64_t objects;
    struct estimate amount;
    /* Results: whether it took part in a total, and its part of the doubt about that total. */
    bool is_shared;
    double total_variance;
};

/* Afterwards a total holds only what the samples cannot stand for, which is mostly nothing. */
void heap_share_out(struct heap_share *shares, size_t count);

#endif
