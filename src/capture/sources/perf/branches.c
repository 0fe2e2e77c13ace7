/* An event that children inherit needs a ring for each CPU, and each sample takes 64 KiB of it. The
 * rings belong to idle events of the recorder's own, so that branches can come and go. */
#include "capture/sources/perf/state.h"

#include "arch/machine.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    STACK_COPY = 65528,
    SMALLEST_RING = 512 << 10,
    SMALLEST_COUNTER_RING = 128 << 10, /* It gets what the CPU engine has left. */
    LARGEST_RING = 4 << 20,
    ALL_RINGS = 64 << 20,
    MAX_CPUS = 8192,
    AMPLE_ROUNDS = 4,
    FEWEST_SWEPT = 4,
    FORMAT_LOST = 1 << 4, /* PERF_FORMAT_LOST, from Linux 6.0 */
};

struct reading {
    int64_t count, lost;
};

int event_open(const struct perf_event_attr *attributes, pid_t tid, int cpu)
{
    return (int)syscall(SYS_perf_event_open, attributes, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

/* It also finds out what this user may ask of this kernel. */
static int open_ring_owner(struct perf *perf, int cpu)
{
    struct perf_event_attr *wanted = &perf->attributes, idle = *wanted;

    idle.type = PERF_TYPE_SOFTWARE;
    idle.config = PERF_COUNT_SW_DUMMY;
    idle.disabled = true;
    idle.inherit = false;
    /* The kernel interrupts the program after this many bytes, however many have been read. */
    idle.wakeup_watermark = (uint32_t)perf->ring_size / (perf->is_ample ? 1 : 4);

    const int fd = event_open(&idle, 0, cpu);

    if (fd < 0 && errno == EACCES && !wanted->exclude_kernel)
        wanted->exclude_kernel = wanted->exclude_callchain_kernel = true;
    else if (fd < 0 && errno == EINVAL && wanted->read_format)
        wanted->read_format = 0;
    else
        return fd;
    return open_ring_owner(perf, cpu);
}

static void close_rings(struct perf *perf)
{
    ARRAY_EACH (ring, perf->rings)
        ring_close(perf, ring);
}

static bool refuse(struct error *error)
{
    char setting[16];
    const int cause = errno;

    if (cause == EMFILE)
        return FAIL(error,
                    "perf events need a descriptor for each thread on each CPU, and there are "
                    "too few (raise ulimit -n)");

    /* Debian's level 3 and Ubuntu's 4 ask for CAP_SYS_ADMIN, whatever the container's filter
     * allows. */
    const bool is_closed =
        proc_read(setting, sizeof setting, "/proc/sys/kernel/perf_event_paranoid") &&
        strtol(setting, NULL, 10) > 2;

    if (cause == EACCES && is_closed)
        return FAIL(error, "perf events are closed to ordinary users (sysctl "
                           "kernel.perf_event_paranoid=2 opens them)");
    if (cause == EPERM && is_closed)
        return FAIL(error,
                    "perf events are refused, as in a default container (run it with --cap-add "
                    "PERFMON, and on the host sysctl kernel.perf_event_paranoid=2)");
    if (cause == EPERM)
        return FAIL(
            error,
            "perf events are refused, as in a default container (run it with --cap-add PERFMON)");
    return FAIL(error, "perf events cannot be opened: %s", strerror(cause));
}

/* Leaves errno at ENOMEM if smaller rings might do. */
static bool open_rings(struct perf *perf, struct error *error)
{
    ARRAY_EACH (ring, perf->rings) {
        if ((ring->fd = open_ring_owner(perf, ring->cpu)) < 0)
            return refuse(error);
        if (!ring_map(perf, ring)) {
            errno = ENOMEM;
            return FAIL(error,
                        "there is too little locked memory for perf's buffers (raise ulimit -l)");
        }
    }
    return true;
}

static void add_allowed_cpus(struct perf *perf, pid_t tid)
{
    cpu_set_t allowed[MAX_CPUS / CPU_SETSIZE];

    if (perf_sees_every_cpu(perf) || sched_getaffinity(tid, sizeof allowed, allowed) != 0)
        return;
    for (int cpu = 0; cpu < MAX_CPUS; cpu++) {
        bool known = false;

        if (!CPU_ISSET_S((size_t)cpu, sizeof allowed, allowed))
            continue;
        ARRAY_EACH (ring, perf->rings)
            known |= ring->cpu == cpu;
        if (!known)
            ARRAY_PUSH(perf->rings, (struct perf_ring){cpu, -1, .next_time = INT64_MAX});
    }
}

/* An ordinary user's locked memory is shared out, lest the first source take it all. */
static size_t ring_budget(const struct perf_source *source)
{
    struct rlimit locked;

    if (!source->rivals || geteuid() == 0 || getrlimit(RLIMIT_MEMLOCK, &locked) != 0)
        return ALL_RINGS;
    return MIN(locked.rlim_cur / (source->rivals + 1), ALL_RINGS);
}

static bool open_largest_rings(struct perf *perf, const struct perf_source *source,
                               struct error *error)
{
    for (perf->ring_size = LARGEST_RING;; perf->ring_size /= 2) {
        const bool is_smallest =
            perf->ring_size == (source->follows_tasks ? SMALLEST_RING : SMALLEST_COUNTER_RING);

        if (perf->ring_size > SMALLEST_RING &&
            perf->ring_size * perf->rings.count > ring_budget(source))
            continue;
        perf->is_ample = source->most_per_round &&
                         perf->ring_size / LARGEST_EVENT / AMPLE_ROUNDS >= source->most_per_round;
        if (open_rings(perf, error))
            return true;
        if (errno != ENOMEM || is_smallest)
            return false;
        close_rings(perf);
    }
}

static void close_branch(struct branch *branch)
{
    const int cause = errno;

    ARRAY_EACH (fd, branch->fds)
        close(*fd);
    ARRAY_FREE(branch->fds);
    errno = cause;
}

/* To switch quickly, the kernel lets a thread and its child trade their events, unless one of the
 * thread's is not inherited. After a trade, the first exec would use up the start of all others. */
static void pin_events(struct branch *branch)
{
    const struct perf_event_attr idle = {.type = PERF_TYPE_SOFTWARE,
                                         .size = sizeof idle,
                                         .config = PERF_COUNT_SW_DUMMY,
                                         .disabled = true,
                                         .exclude_kernel = true};
    const int fd = event_open(&idle, branch->tid, -1);

    if (fd >= 0)
        ARRAY_PUSH(branch->fds, fd);
}

bool perf_follow(struct perf *perf, pid_t tid, enum branch_start start)
{
    struct branch branch = {tid, .is_inherited = start == FROM_CHILDS_EXEC};
    struct perf_event_attr attributes = perf->attributes;

    if (!perf_follows_trees(perf))
        return false;
    attributes.disabled = attributes.enable_on_exec = start != FROM_NOW;
    ARRAY_EACH (ring, perf->rings) {
        const int fd = event_open(&attributes, tid, ring->cpu);

        if (fd >= 0)
            ARRAY_PUSH(branch.fds, fd);
        if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) != 0) {
            close_branch(&branch);
            return false;
        }
        ioctl(fd, PERF_EVENT_IOC_ID, &branch.last_id);
        branch.first_id = branch.first_id ? branch.first_id : branch.last_id;
    }
    if (start == FROM_CHILDS_EXEC)
        pin_events(&branch);
    ARRAY_PUSH(perf->branches, branch);
    return true;
}

static bool follow_all(struct perf *perf, const pid_list *tids, enum branch_start start,
                       struct error *error)
{
    struct rlimit limit;

    /* The rest are for the clock and for /proc. */
    if (tids->count > 1 && getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
        tids->count * perf->rings.count > limit.rlim_cur / 3 * 2) {
        errno = EMFILE;
        return refuse(error);
    }
    ARRAY_EACH (tid, *tids)
        if (!perf_follow(perf, *tid, start) && errno != ESRCH)
            return refuse(error);
    return perf->branches.count || !tids->count || refuse(error);
}

struct perf *perf_open(const pid_list *tids, const struct perf_source *source,
                       enum branch_start start, struct error *error)
{
    struct perf *perf = NEW(struct perf);

    perf->attributes = (struct perf_event_attr){
        .type = source->type,
        .size = sizeof perf->attributes,
        .config = source->config,
        .sample_period = (uint64_t)source->period,
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_CALLCHAIN |
                       PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .read_format = FORMAT_LOST,
        .sample_regs_user = machine_perf_register_mask(),
        .sample_stack_user = STACK_COPY,
        .inherit = true,
        .exclude_hv = true,
        .exclude_callchain_kernel = !source->has_kernel_frames,
        .mmap = source->follows_tasks,
        .mmap2 = source->follows_tasks,
        .comm = source->follows_tasks,
        .comm_exec = source->follows_tasks,
        .task = source->follows_tasks,
        .sample_id_all = true,
        .watermark = true,
        .use_clockid = true,
        .clockid = CLOCK_MONOTONIC,
    };
    perf->wake_fd = epoll_create1(EPOLL_CLOEXEC);
    add_allowed_cpus(perf, 0);
    ARRAY_EACH (tid, *tids)
        add_allowed_cpus(perf, *tid);
    if (source->follows_tasks && start == FROM_NOW && lone_threads_choose(perf, tids->count)
            ? open_rings(perf, error) && (lone_threads_begin(perf, tids) || refuse(error))
            : open_largest_rings(perf, source, error) && follow_all(perf, tids, start, error))
        return perf;

    const int cause = errno;

    perf_close(perf);
    errno = cause;
    return NULL;
}

void perf_close(struct perf *perf)
{
    ARRAY_EACH (branch, perf->branches)
        close_branch(branch);
    close_rings(perf);
    close(perf->wake_fd);
    kernel_names_free(&perf->kernel_names);
    ARRAY_FREE(perf->rings);
    ARRAY_FREE(perf->branches);
    free(perf);
}

static bool forget_closed(struct perf *perf)
{
    const size_t before = perf->branches.count;

    perf->branches.count = 0;
    for (size_t i = 0; i < before; i++)
        if (perf->branches.items[i].fds.count)
            perf->branches.items[perf->branches.count++] = perf->branches.items[i];
    return perf->branches.count < before;
}

bool perf_leave_alone(struct perf *perf, pid_t tid)
{
    ARRAY_EACH (branch, perf->branches)
        if (branch->tid == tid && !branch->is_inherited)
            close_branch(branch);
    return forget_closed(perf);
}

void branches_sweep(struct perf *perf)
{
    if (perf->branches.count < perf->branches_at_sweep + perf->branches_at_sweep / 4 + FEWEST_SWEPT)
        return;
    ARRAY_EACH (branch, perf->branches) {
        struct pollfd first = {branch->fds.items[0]};

        if (branch->ended_at && branch->ended_at < perf_next_time(perf))
            close_branch(branch);
        else if (!branch->ended_at && poll(&first, 1, 0) > 0 && (first.revents & POLLHUP))
            branch->ended_at = clock_now();
    }
    forget_closed(perf);
    perf->branches_at_sweep = perf->branches.count;
}

static int compare_id(const void *id, const void *branch)
{
    const struct branch *range = branch;

    return *(const uint64_t *)id < range->first_id ? -1 : *(const uint64_t *)id > range->last_id;
}

struct branch *branch_with_id(const struct perf *perf, uint64_t id)
{
    return perf->branches.count ? bsearch(&id, perf->branches.items, perf->branches.count,
                                          sizeof *perf->branches.items, compare_id)
                                : NULL;
}

bool perf_sees_kernel(const struct perf *perf)
{
    return !perf->attributes.exclude_kernel;
}

bool perf_sees_every_cpu(const struct perf *perf)
{
    static long online;

    online = online ? online : sysconf(_SC_NPROCESSORS_ONLN);
    return (long)perf->rings.count >= online;
}

static struct reading read_events(const struct perf *perf)
{
    struct reading total = {0};

    ARRAY_EACH (branch, perf->branches)
        ARRAY_EACH (fd, branch->fds) {
            struct reading one = {0};

            if (read(*fd, &one, sizeof one) > 0)
                total = (struct reading){total.count + one.count, total.lost + one.lost};
        }
    return total;
}

int64_t perf_count(const struct perf *perf)
{
    return read_events(perf).count;
}

int64_t branches_count_lost(const struct perf *perf)
{
    return read_events(perf).lost;
}
