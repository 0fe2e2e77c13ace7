/* Keeps the live heap samples, and records what changed at each site: at intervals, at each phase
 * marker, and at each new peak. Its memory follows live samples and distinct sites. */
#ifndef VIGIL_CAPTURE_ACCOUNTS_HEAP_H
#define VIGIL_CAPTURE_ACCOUNTS_HEAP_H

#include "capture/accounts/heap/watch.h"
#include "capture/tasks/tree.h"
#include "wire/slot.h"

struct heap *heap_new(void);
void heap_delete(struct heap *heap);

struct heap_watches *heap_watches(struct heap *heap);

struct heap_sample {
    uint64_t address, size, rate;
    int64_t stack, time;
    uint64_t room; /* that the allocator gave it, or 0 */
    bool is_arena;
};

void heap_allocate(struct capture *capture, struct thread *thread,
                   const struct heap_sample *sample);
/* It has no stack. Its size and rate matter only for a block from before a fork. */
void heap_free(struct capture *capture, struct process *process, const struct heap_sample *sample);
/* A realloc failed, so the block that was just freed is live after all. */
void heap_undo_free(struct capture *capture, struct process *process, uint64_t address,
                    int64_t time);

/* What the agent measured. A sample of rate 1 is no part of that. False if it makes no sense. */
bool heap_take_level(struct capture *capture, struct process *process,
                     const struct heap_level *level, uint64_t uncounted, int64_t time);
/* Does nothing while messages are on their way that it would overtake. */
void heap_take_polled_level(struct capture *capture, struct process *process,
                            const struct heap_level *level, int64_t time);

/* For the heap of a runtime that does not use malloc. */

/* How many more samples of one kind have been allocated, and are live. */
struct heap_adjustment {
    int64_t stack;
    uint64_t size, rate;
    int64_t phase; /* of their allocation, as markers_phase_key gave it */
    const char *phase_name;
    enum block_fate fate;
    int64_t allocated, live;
};

/* Since the process began. */
struct own_heap {
    int64_t objects, bytes, live_objects, live_bytes;
};

void heap_adjust(struct capture *capture, struct process *process,
                 const struct heap_adjustment *change);
/* With the adjustments so far, it describes one moment. What was allocated must not go down. */
void heap_measure_own(struct capture *capture, struct process *process,
                      const struct own_heap *totals, int64_t time);

void heap_flush(struct capture *capture, int64_t time);
/* For the start of a segment, straight after a flush. */
void heap_restate(struct capture *capture, int64_t time);

/* The process no longer counts towards the peak; and then is gone. */
void heap_leave(struct capture *capture, struct process *process, int64_t time);
void heap_forget(struct capture *capture, struct process *process, int64_t time);

int64_t heap_live_bytes(const struct heap *heap);
/* From malloc alone. */
int64_t heap_live_bytes_of(const struct process *process);
/* The most that was live since the last call. */
int64_t heap_take_recent_peak(struct heap *heap);

#endif
