/* The agent's life in a process: joining a recorder, forks, and leaving. */
#include "agent/agent.h"

#include "agent/heap/heap.h"
#include "agent/loader/imports.h"
#include "agent/loader/lookup.h"
#include "agent/loader/real.h"
#include "agent/python/python.h"
#include "agent/rights/rights.h"
#include "agent/sampling/perf_request.h"
#include "agent/sampling/timer.h"
#include "base/clock.h"
#include "wire/system/rights.h"

#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>

#define ANNOUNCING UINT32_MAX

enum { LONGEST_MOVE_MS = 50, SIGNAL_FRAME_SIZE = 51 /* AT_MINSIGSTKSZ */ };

/* Only glibc has these, and the second only from 2.32. */
extern void *__libc_stack_end __attribute__((weak));
extern char __libc_single_threaded __attribute__((weak));

/* The linker marks the bounds of the agent's code. */
extern char __ehdr_start[] __attribute__((visibility("hidden"))),
    __etext[] __attribute__((visibility("hidden")));

static _Atomic uint32_t unwiped_image;
struct agent agent = {.image = &unwiped_image};

static uint32_t last_image; /* After a fork, the parent's. */
static uint64_t pid_namespace;

static uint32_t find_pid(void)
{
    const long pid = SYSTEM_CALL(GETPID);

    return pid > 0 ? (uint32_t)pid : agent.pid;
}

static void announce(const struct link *link, uint32_t image)
{
    const long told = SYSTEM_CALL(GETPPID);
    const uint32_t parent = told < 0 ? agent.pid : (uint32_t)told;
    const int64_t cpu_time = cpu_clock_read(false);
    struct ring_claim claim;

    /* The first process of a new pid namespace sees no parent. */
    if (last_image ? parent != agent.pid : !pid_namespace)
        pid_namespace = rights_find_namespace("/proc/self/ns/pid");
    /* A new process has one thread, which has its id. */
    agent.pid = calls_are_allowed(CALL_BIT(GETPID)) ? find_pid() : thread_id(image);
    agent.in_recorder_namespace = pid_namespace == link->header->pid_namespace;

    struct hello_message hello = {
        .head = {MESSAGE_HELLO, image, thread_id(image), 0, clock_now()},
        .pid = agent.pid,
        .parent_pid = parent,
        .forked_from = last_image,
        .allocator = heap_allocator_sight(),
        .has_timers = link->wants_timers && timers_can_start(),
        .traceable_filters = sandbox_traceable_filters(forbidden_calls),
        .pid_namespace = pid_namespace,
        .cpu_time = cpu_time < 0 ? 0 : cpu_time,
        .agent_start = (uintptr_t)__ehdr_start,
        .agent_end = (uintptr_t)__etext,
        .stack_start = agent.stack_start,
    };
    void *room = NULL;

    SYSTEM_CALL(GET_NAME, PR_GET_NAME, hello.name);
    for (int64_t waited = 0; waited < SECOND && session_is_alive(link->header);
         waited += MILLISECOND) {
        if ((room = ring_claim(&link->ring, sizeof hello, 0, &claim)))
            break;
        session_ring_doorbell(link->header);
        pause_for(MILLISECOND);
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

        heap_begin_image();
        announce(link, image);
        atomic_store(agent.image, image);
        if (is_fork)
            timer_after_fork();
    }
    return image == ANNOUNCING ? 0 : image;
}

bool agent_is_borrowed(void)
{
    return find_pid() != agent.pid;
}

bool agent_holds(const void *code)
{
    return (uintptr_t)code >= (uintptr_t)__ehdr_start && (uintptr_t)code < (uintptr_t)__etext;
}

bool agent_has_one_thread(void)
{
    return &__libc_single_threaded && __libc_single_threaded;
}

static __thread struct shared_header *childs_memory, *fork_counted_in;

static void before_fork(void)
{
    const struct link *link = agent_link();

    childs_memory = separation_before_fork(0);
    fork_counted_in = childs_memory ? childs_memory : link ? link->header : NULL;
    if (fork_counted_in)
        atomic_fetch_add(&fork_counted_in->forks_under_way, 1);
}

static void after_fork_in_parent(void)
{
    separation_after_fork(childs_memory, 0, false);
}

static void after_fork_in_child(void)
{
    KEEP_ERRNO();

    atomic_store(agent.image, 0);
    heap_forget_slot();
    timer_forget();
    separation_after_fork(childs_memory, 0, true);

    const struct link *link = agent_link();

    if (!link) {
        agent.pid = find_pid();
        return;
    }
    agent_image(link);
    if (link->header == fork_counted_in)
        atomic_fetch_sub(&link->header->forks_under_way, 1);
}

static void prepare_for_forks(void)
{
    typedef int registration(void (*)(void), void (*)(void), void (*)(void), void *);
    void *glibcs = lookup_next("__register_atfork");
    registration *register_handlers = glibcs ? glibcs : lookup_next("pthread_atfork");
    const size_t size = (size_t)getpagesize();
    void *page = memory_map(size);

    if (page && SYSTEM_CALL(ADVISE, page, size, MADV_WIPEONFORK) == 0)
        agent.image = page;
    if (register_handlers)
        register_handlers(before_fork, after_fork_in_parent, after_fork_in_child, NULL);
}

static struct link *link_to(struct shared_header *header, struct link settings)
{
    /* A slow thread may still be reading the previous link. */
    static struct link links[2];
    static unsigned turn;
    struct link *link = &links[turn++ % 2];

    *link = settings;
    link->header = header;
    link->ring = shared_ring(header, header->cell_bits);
    memory_adopt(header, shared_size(header->cell_bits));
    return link;
}

void agent_join(struct shared_header *header, const struct session_name *session, bool is_alone)
{
    static bool has_joined;

    if (!has_joined) {
        has_joined = true;
        prepare_for_forks();
        threads_initialize();
    }

    const struct link *link =
        link_to(header, (struct link){
                            .heap_on = header->heap_on,
                            .wants_scan = header->wants_scan,
                            .wants_timers = header->timers_on ||
                                            (header->timers_for_interpreters && python_is_known()),
                            .gpu = header->gpu,
                            .fixed_heap_rate = header->fixed_heap_rate,
                            .timer_period = header->timer_period,
                            .kernel_tick = header->kernel_tick,
                        });

    agent.session = *session;
    agent.session.forbidden = forbidden_calls;
    separation_begin(is_alone);
    heap_prepare(link);
    last_image = 0;
    atomic_store(agent.image, 0);
    agent_image(link);
    atomic_store(&agent.link, link);
    modules_send(true);
    if (link->gpu)
        gpu_invite_plugins();
    if (link->wants_timers && timers_can_start())
        timers_start();
    /* Go starts programs by system calls of its own, which no wrapper sees. */
    if (agent.has_go_runtime)
        perf_ask(PERF_FOR_CHILDREN);
}

/* Other threads may be writing in the shared memory, so it is replaced, not unmapped. That also
 * zeroes every thread's countdown, which brings them all to malloc's slow path. */
static void let_go(const struct link *link)
{
    if (link->header->files_written)
        agent.files_written = true;
    memory_blank(link->header, shared_size(link->ring.cell_bits));
}

void agent_move(struct shared_header *header)
{
    const struct link *old = agent_link();

    if (!old)
        return;
    heap_move(old, header);
    atomic_store(&agent.link, link_to(header, *old));
    for (int waited = 0;
         waited < LONGEST_MOVE_MS && !agent_has_one_thread() && ring_has_writers(&old->ring);
         waited++)
        pause_for(MILLISECOND);
    let_go(old);
    heap_report(true);
}

void agent_leave(const struct link *link)
{
    if (link && atomic_compare_exchange_strong(&agent.link, &link, NULL))
        let_go(link);
}

/* The kernel puts the count of the arguments first, then the arguments, then the environment. */
static uintptr_t find_stack_start(void)
{
    const uintptr_t *word = (const uintptr_t *)environ - 2;

    if (&__libc_stack_end)
        return (uintptr_t)__libc_stack_end;
    if ((uintptr_t)environ < (uintptr_t)__builtin_frame_address(0))
        return 0;
    for (uintptr_t count = 0; *word != count; count++)
        word--;
    return (uintptr_t)word;
}

void agent_initialize(void)
{
    static bool done;
    struct session_name session;

    KEEP_ERRNO();

    if (done || !environ)
        return;
    done = true;
    real_find();

    const bool is_invited = environment_take_session(&session);
    const struct rights rights = is_invited ? rights_read() : (struct rights){0};

    /* Before any other call of the agent's own. */
    if (is_invited)
        sandbox_inherit(&session, rights.filters);
    agent.tracer = rights.tracer;
    agent.capabilities = getauxval(AT_HWCAP2);
    agent.signal_frame_size = getauxval(SIGNAL_FRAME_SIZE);
    agent.pid = find_pid();
    agent.stack_start = find_stack_start();
    if (SYSTEM_CALL(GETTID) == agent.pid)
        agent.first_thread = machine_thread_descriptor(agent.capabilities);
    modules_survey();
    if (checker_is_present())
        return;
    if (!is_invited) {
        library_start_from_environment();
        return;
    }

    struct shared_header *first = session_map_first(&session, rights);
    struct shared_header *header = first ? first : session_map_own(&session);

    if (!header)
        return;
    if (first) /* Equal rights include the namespace. */
        pid_namespace = first->pid_namespace;
    agent_join(header, &session, !first);
    arguments_send();
}

__attribute__((constructor)) static void at_load(void)
{
    if (imports_are_bound())
        agent_initialize();
}

static void send_exit(bool is_in_exit)
{
    struct exit_message *message;
    struct outgoing outgoing;

    KEEP_ERRNO();

    if (!agent_link() || agent_is_borrowed())
        return;
    heap_offer_scan(is_in_exit);
    heap_report(true);
    if (!calls_are_allowed(CALL_BIT(THREAD_CLOCK) | CALL_BIT(PROCESS_CLOCK)) ||
        !(message = message_begin(MESSAGE_EXIT, sizeof *message, 0, DROP_IF_FULL, &outgoing)))
        return;
    message->thread_cpu_time = cpu_clock_read(true);
    message->cpu_time = cpu_clock_read(false);
    message_finish(&outgoing);
}

__attribute__((destructor)) static void at_exit(void)
{
    if (!imports_are_bound())
        return;
    library_stop_at_exit();
    send_exit(true);
}

EXPORT void _exit(int status)
{
    if (thread_has_storage()) {
        gpu_flush_plugins(true);
        send_exit(false);
    }
    REAL(_exit)(status);
    __builtin_unreachable();
}

EXPORT void _Exit(int status) __attribute__((alias("_exit")));
