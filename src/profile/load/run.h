/* A recording, read into profiles and the facts around them. Every report of a run is made from it.
 * Times count from the start of the run. All texts live as long as the run. */
#ifndef VIGIL_PROFILE_LOAD_RUN_H
#define VIGIL_PROFILE_LOAD_RUN_H

#include "base/arena.h"
#include "base/error.h"
#include "base/map.h"
#include "profile/load/gpu.h"
#include "profile/profile.h"
#include "recording/kinds.h"
#include "recording/reader.h"

enum { RUN_LAST_STACKS = 3, RUN_MAX_PHASE_FILES = 64, TIMELINE_BUCKETS = 200 };

/* An estimate of bytes; the square root of the variance is its standard error. */
struct estimate {
    int64_t bytes;
    double variance;
};

/* Code that is held responsible for memory: the nearest caller that is no allocator or container.
 */
struct culprit {
    const char *function, *caller, *file; /* "" where unknown */
    uint32_t line;
};

struct run_mapping {
    struct culprit culprit;
    int64_t size, resident;
};

struct run_process {
    const char *name;
    const char *command, *title; /* "" if unknown */
    size_t parent; /* the index plus one of its parent, or of the image that executed it; or 0 */
    int64_t pid, began, ended;
    unsigned engines;
    bool heap_visible, has_ended, is_fork;
    bool own_heap_visible;
    const char *own_heap; /* the name of a runtime in it that does not use malloc, or NULL */
    const char *task_word;
    int64_t cpu;
    struct estimate heap_at_end;
    /* At the largest reading of its resident size. The mappings come largest first. */
    struct resident_record resident;
    ARRAY(struct run_mapping) mappings;
};

struct run_thread {
    size_t process; /* an index */
    const char *name;
    int64_t tid; /* 0 if it stands for the process, or for tasks */
    int64_t wall[STATE_LIMIT];
    int64_t task;         /* as in a thread_record */
    int64_t began, ended; /* the extent of its wall time */
    int64_t blamed;       /* the time that it waited for a known cause, or was one */
    bool is_idle;
};

/* What the labels of a wall sample say. */
struct wall_origin {
    uint32_t thread; /* an index */
    enum thread_state state;
    enum descriptor_kind descriptor;
};

/* As in a wake_record, with indexes of threads. */
struct run_wake {
    size_t waiter, waker;
    int64_t time, duration;
};

enum { DEADLOCK_FRAMES = 6 };

/* One thread of a cycle. */
struct run_deadlock {
    int64_t cycle, since;
    size_t thread, holder; /* indexes */
    enum wait_cause cause;
    const char *lock; /* "" for a join */
    const char
        *chain[DEADLOCK_FRAMES]; /* the call that waits, then its callers; NULL past the end */
    const char *file;            /* of the first caller */
    uint32_t line;
};

struct run_module {
    const char *path;
    int64_t quality; /* enum module_quality */
    int64_t self_time;
};

struct run_phase {
    const char *name;
    size_t group; /* an index */
    int64_t start, end, cpu;
    int64_t objects, bytes, live, peak; /* The first two are exact. */
    int64_t gpu;                        /* the device time of what was launched in it */
};

/* The phases that have the same name as a Go benchmark. */
struct phase_group {
    const char *name, *benchmark;
    int64_t count, time, cpu, objects, bytes, live,
        peak; /* sums, but the last live and highest peak */
    int64_t gpu;
    bool has_files;
    struct profile *heap; /* what was live when it last ended; NULL without files */
};

struct heap_finding {
    struct culprit culprit;
    struct estimate at_peak, at_end, allocated;
    struct estimate survived, pending; /* the parts of `at_end` that are on a collected heap */
    int64_t objects, brief_objects;
    struct estimate growth; /* the part of `at_end` that came steadily */
};

struct lost_finding {
    struct culprit culprit;
    struct estimate amount;
    int64_t objects;
};

struct unscanned {
    const char *process, *reason;
};

/* Part of one sample's value that falls in one bucket of time. For the heap, of its alloc_space. */
struct timeline_entry {
    uint32_t sample, bucket;
    int64_t value;
};

struct timeline {
    int64_t bucket_length;
    ARRAY(struct timeline_entry) entries[RUN_PROFILE_LIMIT]; /* none for the peak */
    int64_t heap[TIMELINE_BUCKETS],
        resident[TIMELINE_BUCKETS]; /* the highest in each, of all processes */
    int64_t collections[TIMELINE_BUCKETS], pauses[TIMELINE_BUCKETS];
};

struct run;

/* A stretch of a thread's time, and the sample that it was added to. */
struct run_span {
    enum run_profile kind;
    const struct profile *profile; /* still growing */
    uint32_t sample;
    const struct run_thread *thread;
    int64_t start, end;
};

/* Is told of each event as it is read, for outputs that need finer times than the timeline's. The
 * run's facts, threads and phases are whole by then. */
struct run_observer {
    void (*span)(struct run_observer *observer, const struct run *run, const struct run_span *span);
    /* `series` is the timeline's `heap` or `resident`. */
    void (*level)(struct run_observer *observer, const struct run *run, const int64_t *series,
                  int64_t time, int64_t value);
    /* A collection that ended at `time`. */
    void (*collection)(struct run_observer *observer, const struct run_process *process,
                       int64_t time, int64_t pause);
};

struct run {
    struct run_record facts;
    struct engine_record engine;
    struct end_record end;
    bool is_finished;        /* False if the recorder was killed, or is still at work. */
    int64_t start, duration; /* `duration` is the time at which what was read ends */
    struct range range;      /* `start` is its start: above 0 also if segments were dropped */
    size_t damaged_bytes;

    struct profile *profiles[RUN_PROFILE_LIMIT]; /* NULL if not recorded */
    /* By sample, for the columns that are estimates. */
    ARRAY(double) variances[RUN_PROFILE_LIMIT][HEAP_COLUMNS];
    ARRAY(struct run_process) processes; /* the command first */
    ARRAY(struct run_thread) threads;
    ARRAY(struct wall_origin) wall_origins; /* by sample */
    ARRAY(struct run_wake) wakes;           /* the longer ones */
    ARRAY(struct run_deadlock) deadlocks;   /* those that lasted to the end, cycle by cycle */
    ARRAY(struct run_module) modules;
    ARRAY(struct run_phase) phases;
    ARRAY(struct phase_group) phase_groups;
    ARRAY(const char *) warnings;
    const char *warning_of[WARNING_CODE_LIMIT]; /* the recorder's last with each code, or NULL */
    struct timeline timeline;

    /* Of the CPU profile, or else of the wall profile; frames are counted by weight. */
    struct {
        int64_t with_stack, complete;
        double frames, named_frames;
    } quality;
    /* The command's last CPU samples, the latest first. */
    struct {
        uint32_t sample;
        int64_t time;
    } last_stacks[RUN_LAST_STACKS];
    size_t last_stack_count;

    struct {
        struct estimate peak, allocated;
        int64_t peak_time, objects, samples;
        int64_t at_peak[FATE_UNKNOWN], at_end[FATE_UNKNOWN]; /* bytes, by enum block_fate */
        ARRAY(struct heap_finding) findings;
        const char *absence; /* why nothing was recorded; NULL if the figures are measurements */
        const char *hidden;  /* a language whose own objects outweigh all of this, or NULL */
    } heap;

    struct {
        struct lost_finding total;
        ARRAY(struct lost_finding) findings; /* the largest first */
        ARRAY(struct unscanned) unscanned;
        int64_t suppressed, scanned, blocks;
        int64_t longest_hold, longest_scan, largest_copy;
        bool has_failed; /* Some process was not scanned, though no signal ended it. */
    } lost;

    struct {
        int64_t count, pauses, longest_pause;
    } collections;

    struct run_observer *observer; /* may be NULL */
    struct run_gpu gpu;

    struct arena arena;
};

/* `folder` is the recording itself. */
struct run *run_load(const char *folder, struct error *error);
/* `unwritten` is as for reader_open_range, and must last as long as GPU operations are read. */
struct run *run_load_range(const char *folder, const struct buffer *unwritten,
                           const struct range *range, struct run_observer *observer,
                           struct error *error);
/* Takes over the reader. NULL if it gives no record. */
struct run *run_read(struct reader *reader, struct run_observer *observer);
void run_free(struct run *run);

/* Whether less than the whole run was read, by choice or because segments were dropped. */
static inline bool run_is_partial(const struct run *run)
{
    return run->start > 0 || run->range.to != RANGE_OPEN_END;
}

/* Such as "exited with status 1". Valid until the next call. */
const char *describe_ending(const struct run *run);

static inline bool run_has_heap(const struct run *run)
{
    return run->profiles[RUN_HEAP] && !run->heap.absence;
}

const char *run_copy_text(struct run *run, const char *text);
__attribute__((format(printf, 2, 3))) void run_warn(struct run *run, const char *format, ...);

/* Maps the text of each `phase` label in one of the run's profiles, which may be NULL, to the index
 * of its group plus one. */
void run_map_phase_labels(const struct run *run, const struct profile *profile, struct map *groups);

/* The engine that did the work: the one chosen at the start, unless only another sampled. */
enum engine_kind run_engine(const struct run *run);
/* A bit for each engine that took a sample, or else for the one that was chosen. */
unsigned run_engines(const struct run *run);

#endif
