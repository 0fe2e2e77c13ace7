/* The agent's life in a process: joining a recorder, forks, and leaving. */
#include "agent/agent.h"

#include "agent/heap/heap.h"
#include "agent/heap/operators.h"
#include "agent/real.h"
#include "agent/sampling/timer.h"
#include "base/clock.h"

#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define ANNOUNCING UINT32_MAX

/* A sanitizer that is linked statically has its own ideas about threads and signals. */
extern char __asan_init[] __attribute__((weak)), __tsan_init[] __attribute__((weak)),
    __msan_init[] __attribute__((weak));

/* The linker marks the bounds of the agent's code. */
extern char __ehdr_start[] __attribute__((visibility("hidden"))),
    __etext[] __attribute__((visibility("hidden")));

static _Atomic uint32_t unwiped_image;
struct agent agent = {.image = &unwiped_image};

static uint32_t last_image; /* After a fork, the parent's. */
static uint64_t pid_namespace;

static uint64_t find_pid_namespace(void)
{
    struct stat info;

    return stat("/proc/self/ns/pid", &info) == 0 ? info.st_ino : 0;
}

static void announce(const struct link *link, uint32_t image)
{
    const uint32_t parent = (uint32_t)getppid();
    struct ring_claim claim;

    /* The first process of a new pid namespace sees no parent. */
    if (!last_image || parent != agent.pid)
        pid_namespace = find_pid_namespace();
    if (!pid_namespace && parent) /* There is no /proc. */
        pid_namespace = link->header->pid_namespace;
    agent.pid = (uint32_t)getpid();
    agent.in_recorder_namespace = pid_namespace == link->header->pid_namespace;

    struct hello_message hello = {
        .head = {MESSAGE_HELLO, image, thread_id(image), 0, clock_now()},
        .pid = agent.pid,
        .parent_pid = parent,
        .forked_from = last_image,
        .allocator = heap_allocator_sight(),
        .has_timers = link->timers_on,
        .pid_namespace = pid_namespace,
        .cpu_time = clock_read(CLOCK_PROCESS_CPUTIME_ID),
        .agent_start = (uintptr_t)__ehdr_start,
        .agent_end = (uintptr_t)__etext,
        .stack_start = (uintptr_t)__libc_stack_end,
    };
    void *room = NULL;

    prctl(PR_GET_NAME, hello.name);
    for (int64_t waited = 0; waited < SECOND && session_is_alive(link->header);
         waited += MILLISECOND) {
        if ((room = ring_claim(&link->ring, sizeof hello, 0, &claim)))
            break;
        session_ring_doorbell(link->header);
        syscall(SYS_nanosleep, &(struct timespec){0, MILLISECOND}, NULL);
    }
    if (room) {
        memcpy(room, &hello, sizeof hello);
        ring_commit(&claim);
    }
    last_image = image;
}

uint32_t agent_image(const struct link *link)
{
    uint32_t image = atomic_load_explicit(agent.image, memory_order_acquire);

    if (!image && atomic_compare_exchange_strong(agent.image, &image, ANNOUNCING)) {
        do
            image = atomic_fetch_add(&link->header->last_image, 1) + 1;
        while (!image || image == ANNOUNCING);
        const bool is_fork = last_image;

        announce(link, image);
        atomic_store(agent.image, image);
        if (is_fork)
            timer_after_fork();
    }
    return image == ANNOUNCING ? 0 : image;
}

bool agent_is_borrowed(void)
{
    return (uint32_t)getpid() != agent.pid;
}

static void after_fork(void)
{
    const struct link *link = agent_link();
    KEEP_ERRNO();

    atomic_store(agent.image, 0);
    heap_forget_slot();
    timer_forget();
    if (link)
        agent_image(link);
    else
        agent.pid = (uint32_t)getpid();
}

static void prepare_for_forks(void)
{
    const size_t size = (size_t)getpagesize();
    void *page = (void *)syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS, -1L, 0L);

    if (page != MAP_FAILED && madvise(page, size, MADV_WIPEONFORK) == 0)
        agent.image = page;
    pthread_atfork(NULL, NULL, after_fork);
}

void agent_join(struct shared_header *header, const char *session)
{
    /* A slow thread may still be reading the previous link. */
    static struct link links[2];
    static unsigned joins;
    struct link *link = &links[joins % 2];

    if (joins++ == 0) {
        prepare_for_forks();
        threads_initialize();
    }
    *link = (struct link){
        .header = header,
        .ring = shared_ring(header, header->cell_bits),
        .heap_on = header->heap_on,
        .timers_on = header->timers_on,
        .gpu = header->gpu,
        .fixed_heap_rate = header->fixed_heap_rate,
        .timer_period = header->timer_period,
        .kernel_tick = header->kernel_tick,
    };
    strncpy(link->session, session, sizeof link->session - 1);
    heap_prepare(link);
    last_image = 0;
    atomic_store(agent.image, 0);
    agent_image(link);
    atomic_store(&agent.link, link);
    modules_send(true);
    if (link->gpu)
        gpu_invite_plugins();
    if (link->timers_on)
        timers_start();
}

/* Other threads may be writing in the shared memory, so it is replaced, not unmapped. That also
 * zeroes every thread's countdown, which brings them all to malloc's slow path. */
void agent_leave(void)
{
    const struct link *link = agent_link();

    if (link && link->header->files_written)
        agent.files_written = true;
    if (link && atomic_compare_exchange_strong(&agent.link, &link, NULL))
        syscall(SYS_mmap, link->header, shared_size(link->ring.cell_bits), PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1L, 0L);
}

__attribute__((constructor)) void agent_initialize(void)
{
    static bool done;
    KEEP_ERRNO();

    if (done || !environ)
        return;
    done = true;
    agent.pid = (uint32_t)getpid();
    agent.first_thread = (uint32_t)gettid() == agent.pid ? (uintptr_t)pthread_self() : 0;
    real_find();
    modules_survey();
    operators_find();

    const char *session = environment_take_session();

    if (__asan_init || __tsan_init || __msan_init || environment_has_memcheck())
        return;
    if (!session) {
        library_start_from_environment();
        return;
    }

    struct shared_header *header = session_map(session);

    if (header)
        agent_join(header, session);
}

/* A program may have sandboxed itself by now, so this makes only the commonest system calls. */
static void send_exit(void)
{
    struct exit_message *message;
    struct outgoing outgoing;

    KEEP_ERRNO();

    if (!agent_link() || agent_is_borrowed() ||
        !(message = message_begin(MESSAGE_EXIT, sizeof *message, 0, DROP_IF_FULL, &outgoing)))
        return;
    message->thread_cpu_time = clock_read(CLOCK_THREAD_CPUTIME_ID);
    message->cpu_time = clock_read(CLOCK_PROCESS_CPUTIME_ID);
    message_finish(&outgoing);
}

__attribute__((destructor)) static void at_exit(void)
{
    library_stop_at_exit();
    send_exit();
}

EXPORT void _exit(int status)
{
    gpu_flush_plugins(true);
    send_exit();
    REAL(_exit)(status);
    __builtin_unreachable();
}
