/* An event that children inherit needs a ring for each CPU, and each sample takes 64 KiB of it. */
#include "capture/sources/perf.h"

#include "arch/machine.h"
#include "capture/accounts/cpu.h"

#include <errno.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    STACK_COPY = 65528,
    SMALLEST_RING = 512 << 10,
    LARGEST_RING = 4 << 20,
    ALL_RINGS = 64 << 20,
    LARGEST_EVENT = 1 << 16,
    MAX_CPUS = 8192,
    AMPLE_ROUNDS = 4,
    FORMAT_LOST = 1 << 4, /* PERF_FORMAT_LOST, from Linux 6.0 */
};

struct perf_ring {
    int cpu, fd;
    struct perf_event_mmap_page *page;
    uint64_t head, tail;
    int64_t next_time;
};

struct reading {
    int64_t count, lost;
};

struct perf {
    struct perf_event_attr attributes;
    ARRAY(struct perf_ring) rings;
    ARRAY(int) fds;
    size_t ring_size, oldest;
    int wake_fd;
    bool has_sampled, is_ample;
    int64_t lost_announced, lost_read, lost_taken;
    uint64_t unwrapped[LARGEST_EVENT / sizeof(uint64_t)];
};

static int open_event(struct perf *perf, pid_t tid, int cpu)
{
    int fd =
        (int)syscall(SYS_perf_event_open, &perf->attributes, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);

    if (fd < 0 && errno == EACCES && !perf->fds.count && !perf->attributes.exclude_kernel) {
        perf->attributes.exclude_kernel = true;
        return open_event(perf, tid, cpu);
    }
    if (fd < 0 && errno == EINVAL && !perf->fds.count && perf->attributes.read_format) {
        perf->attributes.read_format = 0;
        return open_event(perf, tid, cpu);
    }
    if (fd >= 0)
        ARRAY_PUSH(perf->fds, fd);
    return fd;
}

static void close_events(struct perf *perf)
{
    ARRAY_EACH (ring, perf->rings) {
        if (ring->page)
            munmap(ring->page, perf->ring_size + (size_t)getpagesize());
        *ring = (struct perf_ring){.cpu = ring->cpu, .next_time = INT64_MAX};
    }
    ARRAY_EACH (fd, perf->fds)
        close(*fd);
    perf->fds.count = 0;
}

static bool map_ring(struct perf *perf, struct perf_ring *ring, int fd)
{
    void *memory = mmap(NULL, perf->ring_size + (size_t)getpagesize(), PROT_READ | PROT_WRITE,
                        MAP_SHARED, fd, 0);

    if (memory == MAP_FAILED)
        return false;
    ring->page = memory;
    ring->fd = fd;
    if (!perf->is_ample)
        epoll_ctl(perf->wake_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN | EPOLLET});
    return true;
}

static bool refuse(struct error *error)
{
    char setting[16];
    const int cause = errno;

    if (cause == EMFILE)
        return FAIL(error,
                    "perf events need a descriptor for each thread on each CPU, and there are "
                    "too few (raise ulimit -n)");
    if (cause == EACCES &&
        proc_read(setting, sizeof setting, "/proc/sys/kernel/perf_event_paranoid") &&
        strtol(setting, NULL, 10) > 2)
        return FAIL(error, "perf events are closed to ordinary users (sysctl "
                           "kernel.perf_event_paranoid=2 opens them)");
    if (cause == EPERM)
        return FAIL(
            error,
            "perf events are refused, as in a default container (run it with --cap-add PERFMON)");
    return FAIL(error, "perf events cannot be opened: %s", strerror(cause));
}

/* Leaves errno at ENOMEM if smaller rings might do. */
static bool open_events(struct perf *perf, const pid_list *tids, struct error *error)
{
    /* The kernel interrupts the program after this many bytes, however many have been read. */
    perf->attributes.wakeup_watermark = (uint32_t)perf->ring_size / (perf->is_ample ? 1 : 4);
    ARRAY_EACH (tid, *tids) {
        ARRAY_EACH (ring, perf->rings) {
            const int fd = open_event(perf, *tid, ring->cpu);

            if (fd < 0 && errno == ESRCH)
                break;
            if (fd < 0 || (ring->page && ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) != 0))
                return refuse(error);
            if (!ring->page && !map_ring(perf, ring, fd)) {
                errno = ENOMEM;
                return FAIL(
                    error,
                    "there is too little locked memory for perf's buffers (raise ulimit -l)");
            }
        }
    }
    return perf->fds.count || refuse(error);
}

static void add_allowed_cpus(struct perf *perf, pid_t tid)
{
    cpu_set_t allowed[MAX_CPUS / CPU_SETSIZE];

    if (sched_getaffinity(tid, sizeof allowed, allowed) != 0)
        return;
    for (int cpu = 0; cpu < MAX_CPUS; cpu++) {
        bool known = false;

        if (!CPU_ISSET_S((size_t)cpu, sizeof allowed, allowed))
            continue;
        ARRAY_EACH (ring, perf->rings)
            known |= ring->cpu == cpu;
        if (!known)
            ARRAY_PUSH(perf->rings, (struct perf_ring){.cpu = cpu, .next_time = INT64_MAX});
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

struct perf *perf_open(const pid_list *tids, const struct perf_source *source, bool from_exec,
                       struct error *error)
{
    struct perf *perf = NEW(struct perf);

    perf->attributes = (struct perf_event_attr){
        .type = source->type,
        .size = sizeof perf->attributes,
        .config = source->config,
        .sample_period = (uint64_t)source->period,
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CALLCHAIN |
                       PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .read_format = FORMAT_LOST,
        .sample_regs_user = machine_perf_register_mask(),
        .sample_stack_user = STACK_COPY,
        .disabled = from_exec,
        .enable_on_exec = from_exec,
        .inherit = true,
        .exclude_hv = true,
        .exclude_callchain_kernel = true,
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
    for (size_t i = 0; i < tids->count && !perf_sees_every_cpu(perf); i++)
        add_allowed_cpus(perf, tids->items[i]);
    for (perf->ring_size = LARGEST_RING; perf->ring_size >= SMALLEST_RING; perf->ring_size /= 2) {
        if (perf->ring_size > SMALLEST_RING &&
            perf->ring_size * perf->rings.count > ring_budget(source))
            continue;
        perf->is_ample = source->most_per_round &&
                         perf->ring_size / LARGEST_EVENT / AMPLE_ROUNDS >= source->most_per_round;
        if (open_events(perf, tids, error))
            return perf;
        if (errno != ENOMEM)
            break;
        close_events(perf);
    }

    const int cause = errno;

    perf_close(perf);
    errno = cause;
    return NULL;
}

void perf_close(struct perf *perf)
{
    close_events(perf);
    close(perf->wake_fd);
    ARRAY_FREE(perf->rings);
    ARRAY_FREE(perf->fds);
    free(perf);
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

bool perf_has_sampled(const struct perf *perf)
{
    return perf->has_sampled;
}

int perf_wake_fd(const struct perf *perf)
{
    return perf->is_ample ? -1 : perf->wake_fd;
}

/* Events are multiples of 8 bytes, so a word never wraps. */
static const void *ring_word(const struct perf *perf, const struct perf_ring *ring, uint64_t offset)
{
    return (const char *)ring->page + ring->page->data_offset +
           (ring->tail + offset) % perf->ring_size;
}

static void peek(const struct perf *perf, struct perf_ring *ring)
{
    ring->next_time = INT64_MAX;
    if (!ring->page || ring->tail == ring->head)
        return;

    /* A sample has its time after the pid and tid; any other event has it last. */
    const struct perf_event_header *event = ring_word(perf, ring, 0);
    const size_t offset = event->type == PERF_RECORD_SAMPLE ? 16 : event->size - sizeof(uint64_t);

    ring->next_time = *(const int64_t *)ring_word(perf, ring, offset);
}

static void find_oldest(struct perf *perf)
{
    for (size_t i = 0; i < perf->rings.count; i++)
        if (perf->rings.items[i].next_time < perf->rings.items[perf->oldest].next_time)
            perf->oldest = i;
}

static struct reading read_events(const struct perf *perf)
{
    struct reading total = {0};

    ARRAY_EACH (fd, perf->fds) {
        struct reading one = {0};

        if (read(*fd, &one, sizeof one) > 0)
            total = (struct reading){total.count + one.count, total.lost + one.lost};
    }
    return total;
}

void perf_refresh(struct perf *perf)
{
    struct epoll_event woken[64];
    bool is_full = false;

    if (!perf->is_ample)
        epoll_wait(perf->wake_fd, woken, COUNT(woken), 0);
    ARRAY_EACH (ring, perf->rings) {
        if (ring->page)
            ring->head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
        is_full |= ring->head - ring->tail >= perf->ring_size - LARGEST_EVENT;
        peek(perf, ring);
    }
    /* A ring announces its losses only with its next event, which may never come. */
    if (is_full)
        perf->lost_read = read_events(perf).lost;
    find_oldest(perf);
}

int64_t perf_next_time(const struct perf *perf)
{
    return perf->rings.items[perf->oldest].next_time;
}

const struct perf_event_header *perf_peek(struct perf *perf)
{
    const struct perf_ring *ring = &perf->rings.items[perf->oldest];
    const struct perf_event_header *event = ring_word(perf, ring, 0);
    const size_t size = event->size, to_end = perf->ring_size - ring->tail % perf->ring_size;

    if (size <= to_end)
        return event;
    memcpy(mempcpy(perf->unwrapped, event, to_end), ring_word(perf, ring, to_end), size - to_end);
    return (const void *)perf->unwrapped;
}

void perf_consume(struct perf *perf)
{
    struct perf_ring *ring = &perf->rings.items[perf->oldest];
    const struct perf_event_header *event = ring_word(perf, ring, 0);

    perf->has_sampled |= event->type == PERF_RECORD_SAMPLE;
    if (event->type == PERF_RECORD_LOST)
        perf->lost_announced += *(const int64_t *)ring_word(perf, ring, 16);
    ring->tail += event->size;
    __atomic_store_n(&ring->page->data_tail, ring->tail, __ATOMIC_RELEASE);
    peek(perf, ring);
    find_oldest(perf);
}

void perf_handle_next(struct capture *capture)
{
    struct perf *perf = capture->perf;

    perf_handle_event(capture, perf_peek(perf), perf_next_time(perf));
    perf_consume(perf);

    const int64_t lost = MAX(MAX(perf->lost_announced, perf->lost_read), perf->lost_taken);

    capture->accounts->lost += (lost - perf->lost_taken) * capture->cpu_period;
    perf->lost_taken = lost;
}

int64_t perf_count(const struct perf *perf)
{
    return read_events(perf).count;
}
