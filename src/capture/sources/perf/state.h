/* What the files of this folder share. */
#ifndef VIGIL_CAPTURE_SOURCES_PERF_STATE_H
#define VIGIL_CAPTURE_SOURCES_PERF_STATE_H

#include "capture/sources/perf/kernel_names.h"
#include "capture/sources/perf/perf.h"

enum { LARGEST_EVENT = 1 << 16 };

struct perf_ring {
    int cpu, fd;
    struct perf_event_mmap_page *page;
    uint64_t head, tail;
    int64_t next_time;
};

/* An event for each ring. The kernel numbers events in the order of their opening, and what is
 * inherited reports under its original's number. */
struct branch {
    pid_t tid;
    uint64_t first_id, last_id;
    bool is_inherited;
    int64_t ended_at; /* when its last thread was found gone */
    int64_t ran_at;   /* if it is a lone thread, whose descriptor is its ring's */
    ARRAY(int) fds;
};

struct perf {
    struct perf_event_attr attributes;
    ARRAY(struct perf_ring) rings;
    ARRAY(struct branch) branches;
    size_t ring_size, oldest, branches_at_sweep;
    size_t most_lone; /* 0 unless it follows lone threads */
    int wake_fd;
    bool has_sampled, is_ample, was_full;
    int64_t lost_announced, lost_read, lost_taken;
    int64_t next_lost_reading;
    struct kernel_names kernel_names;
    int64_t kernel_samples;
    uint64_t unwrapped[LARGEST_EVENT / sizeof(uint64_t)];
};

/* rings.c */
bool ring_map(const struct perf *perf, struct perf_ring *ring);
void ring_close(const struct perf *perf, struct perf_ring *ring);

/* lone_threads.c */
/* Whether there are too many for an event on each CPU. If so, `perf` is set up for lone ones. */
bool lone_threads_choose(struct perf *perf, size_t threads);
/* Follows as many as there is room for. Leaves errno. */
bool lone_threads_begin(struct perf *perf, const pid_list *tids);

/* branches.c */
int event_open(const struct perf_event_attr *attributes, pid_t tid, int cpu);
/* NULL if it has been closed. */
struct branch *branch_with_id(const struct perf *perf, uint64_t id);
/* Closes those that have ended and have nothing left in the rings. */
void branches_sweep(struct perf *perf);
int64_t branches_count_lost(const struct perf *perf);

/* events.c */
void perf_handle_event(struct capture *capture, const struct perf_event_header *event,
                       struct branch *branch, int64_t time);

#endif
