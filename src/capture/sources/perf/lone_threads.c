/* Where threads times CPUs would be too many descriptors, a thread gets one event for all CPUs.
 * Such an event cannot be inherited and needs a ring of its own, so only threads that run have one.
 * A thread that has long been idle gives its ring up to another. Branch N has ring N + 1. */
#include "capture/sources/perf/state.h"

#include "base/clock.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

#define LONGEST_IDLE (250 * MILLISECOND)

/* More events than that take seconds to open. */
enum { MOST_EVENTS = 1 << 16, LONE_RING = 512 << 10, FEWEST_RINGS = 128, RINGS_A_CPU = 2 };

/* The rest are for other sources and for /proc. */
static size_t descriptor_budget(void)
{
    struct rlimit limit = {0};

    getrlimit(RLIMIT_NOFILE, &limit);
    return MIN(limit.rlim_cur / 3, MOST_EVENTS);
}

bool lone_threads_choose(struct perf *perf, size_t threads)
{
    const size_t cpus = perf->rings.count;
    struct perf_event_attr *attributes = &perf->attributes;

    if (threads < 2 || threads * cpus <= descriptor_budget())
        return false;
    perf->most_lone = MIN(MAX(RINGS_A_CPU * cpus, FEWEST_RINGS), descriptor_budget() / 2 + 1);
    perf->ring_size = LONE_RING;
    perf->rings.count = 1; /* It stays empty, and finds out what the kernel allows. */
    attributes->inherit = attributes->task = attributes->comm = attributes->comm_exec = false;
    attributes->mmap = attributes->mmap2 = false;
    attributes->wakeup_watermark = LONE_RING / 4;
    return true;
}

bool perf_follows_trees(const struct perf *perf)
{
    return !perf->most_lone;
}

static bool is_empty(const struct perf_ring *ring)
{
    return ring->tail == __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
}

static bool free_idlest(struct perf *perf)
{
    int64_t oldest = clock_now() - LONGEST_IDLE;
    size_t idlest = 0;

    for (size_t i = 0; i < perf->branches.count; i++)
        if (perf->branches.items[i].ran_at < oldest && is_empty(&perf->rings.items[i + 1])) {
            oldest = perf->branches.items[i].ran_at;
            idlest = i + 1;
        }
    if (!idlest)
        return false;

    struct perf_ring *ring = &perf->rings.items[idlest];
    struct branch *branch = &perf->branches.items[idlest - 1];
    const size_t later = --perf->branches.count - (idlest - 1);

    ring_close(perf, ring);
    memmove(ring, ring + 1, later * sizeof *ring);
    memmove(branch, branch + 1, later * sizeof *branch);
    perf->rings.count--;
    perf->oldest -= perf->oldest >= idlest;
    return true;
}

static bool add(struct perf *perf, pid_t tid, int64_t ran_at)
{
    if (perf->branches.count == perf->most_lone)
        return false;

    struct perf_ring ring = {-1, event_open(&perf->attributes, tid, -1), .next_time = INT64_MAX};
    struct branch branch = {tid, .ran_at = ran_at};

    if (ring.fd < 0)
        return false;
    if (!ring_map(perf, &ring)) {
        close(ring.fd);
        perf->most_lone = MAX(perf->branches.count, 1); /* Locked memory has run out. */
        return false;
    }
    ioctl(ring.fd, PERF_EVENT_IOC_ID, &branch.first_id);
    branch.last_id = branch.first_id;
    ARRAY_PUSH(perf->rings, ring);
    ARRAY_PUSH(perf->branches, branch);
    return true;
}

bool lone_threads_begin(struct perf *perf, const pid_list *tids)
{
    int cause = ENOMEM;

    ARRAY_EACH (tid, *tids)
        if (!add(perf, *tid, 0) && (cause = errno) != ESRCH)
            break;
    errno = cause;
    return perf->branches.count;
}

bool perf_follow_running(struct perf *perf, struct thread *thread)
{
    ARRAY_EACH (branch, perf->branches)
        if (branch->tid == thread->tid) {
            branch->ran_at = clock_now();
            return true;
        }
    return add(perf, thread->tid, clock_now()) ||
           (perf->branches.count == perf->most_lone && free_idlest(perf) &&
            add(perf, thread->tid, clock_now()));
}
