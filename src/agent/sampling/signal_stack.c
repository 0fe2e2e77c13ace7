/* Samples are taken on an alternate stack, because a minimal stack or a coroutine's may have no
 * room for a signal frame. A thread gets the agent's while it has no usable one of its own. */
#include "agent/agent.h"
#include "agent/loader/real.h"
#include "agent/sampling/timer.h"

#include <sys/resource.h>

enum {
    HANDLER_ROOM = 1024, /* for the agent's own, at the least */
    SAMPLE_ROOM = 4096,
    MODEST_SIZE = 64 << 10,
    LARGEST_SIZE = 1 << 20,
    SPARES = 32,
    GUARD_INSTALL = 102, /* from Linux 6.13: a guard page that needs no mapping of its own */
};

/* Each is a stack's address plus its size in pages. */
static _Atomic uintptr_t spares[SPARES];

static __thread struct {
    void *memory;
    size_t size;
    stack_t believed; /* what the program set, while the agent's stands in for it */
} signal_stack;

static bool is_limited(int resource)
{
    struct rlimit limit = {0};

    return SYSTEM_CALL(GET_LIMIT, 0, resource, 0, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

/* A handler that asks for an alternate stack runs on this one too, where alone it would have had
 * the thread's. So it is as large as that, unless address space is scarce. */
static size_t choose_size(size_t thread_stack_size)
{
    const size_t page = (size_t)getpagesize(), frame = agent.signal_frame_size;
    const size_t least = page + (frame ? frame : USUAL_SIGNAL_FRAME) + SAMPLE_ROOM;
    size_t size = thread_stack_size < LARGEST_SIZE ? thread_stack_size : LARGEST_SIZE;

    if (is_limited(RLIMIT_AS) || is_limited(RLIMIT_DATA))
        size = handlers_ask_for_stack() ? MODEST_SIZE : 0;
    if (agent.has_go_runtime && size < MODEST_SIZE)
        size = MODEST_SIZE;
    return ((size > least ? size : least) + page - 1) & -page;
}

static void *take_stack(size_t size)
{
    for (size_t i = 0; i < SPARES; i++) {
        uintptr_t spare = atomic_load(&spares[i]);

        if (spare % SMALLEST_PAGE == size / SMALLEST_PAGE &&
            atomic_compare_exchange_strong(&spares[i], &spare, 0))
            return (void *)(spare - spare % SMALLEST_PAGE);
    }

    void *memory = memory_map(size);

    if (memory)
        SYSTEM_CALL(ADVISE, memory, getpagesize(), GUARD_INSTALL);
    return memory;
}

bool signal_stack_install(size_t thread_stack_size)
{
    stack_t current = {0};

    if (SYSTEM_CALL(SIGNAL_STACK, NULL, &current) != 0)
        return false;
    if (current.ss_size >= USUAL_SIGNAL_FRAME + HANDLER_ROOM)
        return true;
    if (!signal_stack.memory) {
        signal_stack.size = choose_size(thread_stack_size);
        signal_stack.memory = take_stack(signal_stack.size);
    }

    const struct link *link = agent_link();
    const stack_t own = {.ss_sp = signal_stack.memory,
                         .ss_size = signal_stack.size - sizeof(struct seal)};

    if (own.ss_sp && link && link->wants_scan)
        seal_mapping(own.ss_sp, signal_stack.size);
    signal_stack.believed = current;
    return own.ss_sp && SYSTEM_CALL(SIGNAL_STACK, &own) == 0;
}

void signal_stack_release(void)
{
    void *memory = signal_stack.memory;
    const stack_t none = {.ss_flags = SS_DISABLE};
    stack_t current = {0};

    if (!memory || SYSTEM_CALL(SIGNAL_STACK, NULL, &current) != 0 ||
        (current.ss_sp == memory && SYSTEM_CALL(SIGNAL_STACK, &none) != 0))
        return;
    signal_stack.memory = NULL;
    for (size_t i = 0; i < SPARES; i++) {
        uintptr_t empty = 0;

        if (atomic_compare_exchange_strong(&spares[i], &empty,
                                           (uintptr_t)memory + signal_stack.size / SMALLEST_PAGE))
            return;
    }
    memory_unmap(memory, signal_stack.size);
}

EXPORT int sigaltstack(const stack_t *stack, stack_t *old)
{
    const int result = REAL(sigaltstack)(stack, old);

    if (result != 0 || !thread_has_storage() || !signal_stack.memory)
        return result;
    if (old && old->ss_sp == signal_stack.memory)
        *old = signal_stack.believed;
    if (stack && timer_signal_is_hidden() && !agent_is_borrowed())
        signal_stack_install(0);
    return 0;
}
