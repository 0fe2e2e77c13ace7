#include "capture/sources/counters.h"

#include "base/text/units.h"
#include "capture/sources/perf/perf.h"
#include "capture/stacks/stacks.h"
#include "capture/tasks/discovery.h"
#include "recording/kinds.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define BIRTH_PRECISION (10 * MILLISECOND)
#define LONGEST_PERIOD (INT64_C(1) << 40)

enum { PROBE_SIZE = 1 << 20 };

/* The periods are prime, so that they keep step with no loop. They give a program that does little
 * else some thousands of samples a second at most. */
static const struct perf_source sources[EVENT_LIMIT] = {
    [EVENT_CYCLES] = {PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, 6000011},
    [EVENT_INSTRUCTIONS] = {PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS, 10000019},
    [EVENT_CACHE_MISSES] = {PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES, 20011},
    [EVENT_BRANCH_MISSES] = {PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES, 30011},
    [EVENT_PAGE_FAULTS] = {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS, 127},
    [EVENT_CONTEXT_SWITCHES] = {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES, 17},
};

struct counter {
    enum event_kind event;
    struct perf *perf;
    int64_t period, recorded;
    bool stands_in; /* for the heap */
};

struct counters {
    struct counter items[EVENT_LIMIT + 1];
    size_t count;
    struct map stood_in_for; /* pids, to the time of their birth */
    bool is_stand_in_refused;
    int wake_fd;
    int64_t command;   /* the record of the first process */
    bool has_others;   /* another was sampled */
    int64_t nobody[2]; /* by `has_others`: thread records for the counts that have no thread */
};

bool counters_parse(const char *text, struct capture_options *options)
{
    const size_t length = strcspn(text, ":");

    for (enum event_kind event = 0; event < EVENT_LIMIT; event++) {
        int64_t *period = &options->event_periods[event];

        if (strncmp(text, event_name(event), length) != 0 || event_name(event)[length])
            continue;
        options->profiles |= PROFILE_FIRST_SAMPLED << event;
        *period = sources[event].period;
        return !text[length] || (parse_count(text + length + 1, period) && *period >= 1 &&
                                 *period <= LONGEST_PERIOD);
    }
    return false;
}

/* Some hypervisors offer counters that never move. Cold memory moves every one of them. */
static bool counts_anything(const struct perf_source *source, bool sees_kernel)
{
    struct perf_event_attr attributes = {.type = source->type,
                                         .size = sizeof attributes,
                                         .config = source->config,
                                         .exclude_kernel = !sees_kernel,
                                         .exclude_hv = true};
    const int fd = (int)syscall(SYS_perf_event_open, &attributes, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    uint64_t count = 0;

    /* On a CPU with two kinds of core, this thread may be on the one that is not counted. */
    if (fd < 0 || access("/sys/devices/cpu_atom", F_OK) == 0)
        count = 1;
    for (int round = 0; !count && round < 64; round++) {
        volatile char *memory =
            mmap(NULL, PROBE_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        for (size_t at = 0; memory != MAP_FAILED && at < PROBE_SIZE; at += 64)
            memory[hash_mix(at) % PROBE_SIZE] = 1;
        if (memory != MAP_FAILED)
            munmap((void *)memory, PROBE_SIZE);
        if (read(fd, &count, sizeof count) != sizeof count)
            count = 1;
    }
    if (fd >= 0)
        close(fd);
    return count;
}

static bool open_counter(struct counter *counter, const pid_list *tids, unsigned rivals,
                         bool from_exec, struct error *error)
{
    const char *name = event_name(counter->event);
    struct perf_source source = sources[counter->event];
    const bool is_hardware = source.type == PERF_TYPE_HARDWARE;

    source.period = counter->period;
    source.rivals = rivals;
    counter->perf = perf_open(tids, &source, from_exec ? FROM_EXEC : FROM_NOW, error);
    if (is_hardware && (counter->perf ? !counts_anything(&source, perf_sees_kernel(counter->perf))
                                      : errno == ENOENT || errno == EOPNOTSUPP || errno == ENODEV))
        return FAIL(error,
                    "--event %s: this machine has no such hardware counter, as is usual in a "
                    "virtual machine; page-faults and context-switches need none",
                    name);
    if (!counter->perf)
        return FAIL(error, "--event %s: %s", name, error->text);
    if (counter->event == EVENT_CONTEXT_SWITCHES && !perf_sees_kernel(counter->perf))
        return FAIL(error,
                    "--event %s would count zero: switches happen in the kernel, which perf hides "
                    "from this user (sysctl kernel.perf_event_paranoid=1 shows it); --wall shows "
                    "where threads block",
                    name);
    return true;
}

static void explain_limits(struct capture *capture, const struct counter *counter)
{
    if (!perf_sees_kernel(counter->perf))
        capture_warn(
            capture, "events in kernel",
            "Events are counted in user mode only, because perf hides the kernel from this "
            "user (sysctl kernel.perf_event_paranoid=1 shows it).");
    if (sources[counter->event].type == PERF_TYPE_HARDWARE &&
        access("/sys/devices/cpu_atom", F_OK) == 0)
        capture_warn(capture, "hybrid",
                     "This CPU has two kinds of core, and hardware events are counted only on the "
                     "performance cores. Keep the program on those with taskset.");
}

static struct counters *counters_of(struct capture *capture)
{
    if (!capture->counters) {
        capture->counters = NEW(struct counters);
        capture->counters->command = capture->tree->processes.items[0]->record.id;
        capture->counters->wake_fd = epoll_create1(EPOLL_CLOEXEC);
    }
    return capture->counters;
}

static void add_counter(struct counters *counters, struct counter counter)
{
    counters->items[counters->count++] = counter;
    epoll_ctl(counters->wake_fd, EPOLL_CTL_ADD, perf_wake_fd(counter.perf),
              &(struct epoll_event){EPOLLIN});
}

/* Its children inherit an event, but only those that come later. */
static bool is_stood_in_for(const struct counters *counters, pid_t pid)
{
    struct task_stat own, stat;

    if (!proc_stat(pid, pid, &own))
        return true;
    for (stat = own; pid > 1 && pid != getpid(); pid = stat.parent) {
        const int64_t since = (int64_t)map_get(&counters->stood_in_for, (uint64_t)pid);

        if (!proc_stat(pid, pid, &stat))
            break;
        if (since && since <= own.born + BIRTH_PRECISION && since >= stat.born - BIRTH_PRECISION)
            return true;
    }
    return false;
}

void counters_stand_in_for_heap(struct capture *capture, const struct process *process,
                                bool from_exec)
{
    struct counters *counters = counters_of(capture);
    struct counter counter = {EVENT_PAGE_FAULTS, .period = sources[EVENT_PAGE_FAULTS].period,
                              .stands_in = true};
    struct perf *perf = NULL;
    pid_list tids = {0};

    if (counters->is_stand_in_refused || is_stood_in_for(counters, process->pid))
        return;
    map_put(&counters->stood_in_for, (uint64_t)process->pid, (uint64_t)clock_now());
    for (size_t i = 0; i < counters->count; i++)
        perf = counters->items[i].stands_in ? counters->items[i].perf : perf;
    proc_add_threads(process->pid, &tids);
    if (perf) {
        ARRAY_EACH (tid, tids)
            perf_follow(perf, *tid, FROM_NOW);
    } else if (open_counter(&counter, &tids, 0, from_exec, &(struct error){""})) {
        add_counter(counters, counter);
    } else {
        counters->is_stand_in_refused = errno != ESRCH;
        if (errno == ENOMEM)
            capture_warn(capture, "stand-in",
                         "Page faults cannot stand in for the heap, because too little memory may "
                         "be locked. Raise ulimit -l, or record --heap alone.");
    }
    ARRAY_FREE(tids);
}

bool counters_start(struct capture *capture, bool from_exec, struct error *error)
{
    pid_list tids = {0};
    bool is_open = true;

    if (!capture_wants(capture, PROFILE_EVENTS))
        return true;

    struct counters *counters = counters_of(capture);

    ARRAY_EACH (thread, capture->tree->threads)
        ARRAY_PUSH(tids, (*thread)->tid);
    for (enum event_kind event = 0; is_open && event < EVENT_LIMIT; event++) {
        struct counter counter = {event, .period = capture->options.event_periods[event]};

        if (!counter.period)
            continue;
        is_open =
            open_counter(&counter, &tids, counters_wanted(capture) - 1 - (unsigned)counters->count,
                         from_exec, error);
        if (!counter.perf)
            continue;
        add_counter(counters, counter);
        explain_limits(capture, &counter);
    }
    ARRAY_FREE(tids);
    return is_open;
}

void counters_close(struct counters *counters)
{
    if (!counters)
        return;
    for (size_t i = 0; i < counters->count; i++)
        perf_close(counters->items[i].perf);
    close(counters->wake_fd);
    map_free(&counters->stood_in_for);
    free(counters);
}

int counters_wake_fd(const struct counters *counters)
{
    return counters ? counters->wake_fd : -1;
}

void counters_refresh(struct counters *counters)
{
    for (size_t i = 0; counters && i < counters->count; i++)
        perf_refresh(counters->items[i].perf);
}

static size_t find_oldest(const struct counters *counters)
{
    size_t oldest = 0;

    for (size_t i = 1; i < counters->count; i++)
        if (perf_next_time(counters->items[i].perf) < perf_next_time(counters->items[oldest].perf))
            oldest = i;
    return oldest;
}

int64_t counters_next_time(const struct counters *counters)
{
    return counters && counters->count ? perf_next_time(counters->items[find_oldest(counters)].perf)
                                       : INT64_MAX;
}

/* The kernel does not say whose the lost and the unsampled were. */
static int64_t find_nobody(struct capture *capture)
{
    struct counters *counters = capture->counters;
    int64_t *id = &counters->nobody[counters->has_others];
    struct record all = {RECORD_PROCESS, .process = {.name = "(any process)"}};

    if (!*id) {
        const int64_t process =
            counters->has_others ? writer_define(capture->writer, &all) : counters->command;

        *id = writer_define(capture->writer,
                            &(struct record){RECORD_THREAD, .thread = {.process = process}});
    }
    return *id;
}

static void admit(struct capture *capture, struct counter *counter, const char *frame,
                  int64_t count, int64_t time)
{
    if (count <= 0 || counter->stands_in)
        return;
    counter->recorded += count;
    capture_add(capture, (struct record){RECORD_SAMPLE, time,
                                         .sample = {find_nobody(capture),
                                                    stacks_add_name(capture->stacks, 0, frame), 0,
                                                    counter->event, count}});
}

static void on_sample(struct capture *capture, struct counter *counter,
                      const struct perf_event_header *event, int64_t time)
{
    const pid_t *ids = (const pid_t *)(event + 1);
    struct process *process = tree_process(capture->tree, ids[0]);

    if (ids[0] <= 0 || ids[1] <= 0 ||
        (!process && !(process = discover_process(capture, ids[0], NULL))))
        return;

    if (counter->stands_in && process->record.heap_visible)
        return;

    /* A thread's last switch comes after the news of its end. */
    const struct thread *thread = tree_thread(capture->tree, ids[1]);

    if (!thread && !process->has_perf)
        thread = thread_begin(capture, process, ids[1], time);
    process->has_records = true;
    capture->counters->has_others |= process->record.id != capture->counters->command;
    counter->recorded += counter->period;
    capture_add(
        capture,
        (struct record){RECORD_SAMPLE, time,
                        .sample = {thread ? thread->id : process->whole_thread,
                                   perf_sample_stack(capture, process, event),
                                   thread ? thread->labels : 0,
                                   counter->stands_in ? SAMPLE_TOUCHED : counter->event,
                                   counter->period * (counter->stands_in ? getpagesize() : 1), 1}});
}

void counters_handle_next(struct capture *capture)
{
    struct counter *counter = &capture->counters->items[find_oldest(capture->counters)];
    const int64_t time = perf_next_time(counter->perf);
    const struct perf_event_header *event = perf_peek(counter->perf);

    if (event->type == PERF_RECORD_SAMPLE)
        on_sample(capture, counter, event, time);
    else if (event->type == PERF_RECORD_LOST)
        admit(capture, counter, FRAME_LOST, ((const int64_t *)(event + 1))[1] * counter->period,
              time);
    perf_consume(counter->perf);
}

void counters_finish(struct capture *capture, int64_t time)
{
    for (size_t i = 0; capture->counters && i < capture->counters->count; i++) {
        struct counter *counter = &capture->counters->items[i];

        admit(capture, counter, FRAME_UNSAMPLED, perf_count(counter->perf) - counter->recorded,
              time);
    }
    counters_close(capture->counters);
    capture->counters = NULL;
}
