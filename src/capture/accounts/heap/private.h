/* What the parts of the heap's account share. */
#ifndef VIGIL_CAPTURE_ACCOUNTS_HEAP_PRIVATE_H
#define VIGIL_CAPTURE_ACCOUNTS_HEAP_PRIVATE_H

#include "capture/accounts/heap.h"
#include "capture/accounts/heap/blocks.h"
#include "capture/accounts/heap/history.h"
#include "capture/accounts/heap/peak.h"

enum { UNDO_DEPTH = 64 };

struct holding {
    int64_t objects, bytes;
    double variance;
};

struct site {
    int64_t id;
    size_t index;
    struct holding live;
    struct allocations recent, earlier; /* since the last flush, and before it */
    /* What it held at the peak, saved when it first changes afterwards. */
    struct holding at_peak;
    uint64_t peak_number;
    bool is_dirty, is_only_for_peak;
};

struct process_heap {
    struct blocks blocks;
    struct map site_by_hash;
    ARRAY(struct site *) sites;
    struct arena arena;
    struct holding sampled; /* the sum of its sites */
    struct height now;

    struct site *totals; /* NULL until the agent reports a level */
    struct site *phase_totals;
    int64_t totals_phase; /* the key of that one's */
    struct heap_gauge gauge;
    uint64_t report, objects, bytes;
    int64_t reported_room;

    struct own_heap runtime; /* no part of the above */

    struct {
        uint64_t address;
        struct block block;
    } freed[UNDO_DEPTH]; /* by a hash of the address */
};

struct heap {
    ARRAY(struct site *) dirty;
    struct height now;
    struct peak peak, recent_peak;
    int64_t flushed_bytes;
    uint64_t samples, peak_number, flushed_peak_number;
    int64_t peak_time, fate_labels[2];
    struct heap_history history;
    struct heap_watches watches;
};

struct process_heap *heap_of(const struct capture *capture, struct process *process);
uint32_t heap_size_class(uint64_t size);
/* Before a site changes; and after `now` has. */
void heap_touch(struct heap *heap, struct site *site);
void heap_note_height(struct heap *heap, int64_t time);
struct site *heap_totals_site(struct capture *capture, struct process *process, bool of_phase,
                              enum block_fate fate);
struct site *heap_site(struct capture *capture, struct process_heap *own, struct site_record where);

#endif
