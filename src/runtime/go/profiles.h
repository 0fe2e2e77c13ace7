/* The profiles that Go's runtime keeps once it is given a rate, and its statistics; docs/go.md. */
#ifndef VIGIL_RUNTIME_GO_PROFILES_H
#define VIGIL_RUNTIME_GO_PROFILES_H

#include "capture/accounts/heap.h"
#include "runtime/go/buckets.h"

/* Zeroed but for the first two, it has not begun. */
struct go_heap {
    struct capture *capture;
    struct go_process *go;
    bool is_on;
    struct go_setting setting;
    uint64_t rate; /* of the samples that come now; 0 if it is not known */
    struct go_buckets buckets;
    ARRAY(struct go_tally) tallies; /* by a bucket's number */
    ARRAY(uint32_t) changed;
    int64_t readings, due, due_for_marker;
    /* At the last reading. */
    struct own_heap totals;
    uint32_t cycle;
    bool is_swept;
};

enum go_urgency { GO_WHEN_DUE, GO_FOR_MARKER, GO_AT_ONCE };

void go_heap_read(struct go_heap *heap, enum go_urgency urgency);
/* Puts the rate back. */
void go_heap_close(struct go_heap *heap);

/* mutexes.c, for the blame profile. Zeroed but for the first two, it has not begun. */
struct go_mutexes {
    struct capture *capture;
    struct go_process *go;
    struct go_setting setting;
    uint64_t rate, first_ticks;
    struct go_buckets buckets;
    ARRAY(struct go_contention) known; /* by a bucket's number */
    double spent;                      /* stacks beyond the allowance */
    int64_t first_time, last_time, due;
    bool has_read;
};

void go_mutexes_read(struct go_mutexes *mutexes, bool is_urgent);
void go_mutexes_close(struct go_mutexes *mutexes);

/* statistics.c: what the runtime counts exactly. */

/* `joined` gets the allocations that shared a block with others, and are not among its objects. */
bool go_read_totals(struct go_process *go, struct own_heap *totals, uint64_t *joined);
/* Whether all that the last collection found dead has been freed. */
bool go_is_swept(const struct go_process *go);

struct go_collections {
    uint32_t recorded;
};

/* Records those that have ended since the last call. */
void go_collections_read(struct go_collections *collections, struct capture *capture,
                         struct go_process *go);

#endif
