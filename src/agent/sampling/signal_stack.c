/* Samples are taken on an alternate stack, because a minimal stack or a coroutine's may have no
 * room for a signal frame. A thread gets the agent's while it has no usable one of its own. */
#include "agent/sampling/timer.h"

#include "agent/agent.h"
#include "agent/real.h"

#include <sys/syscall.h>

enum {
    STACK_SIZE = 1 << 20,   /* The program's SA_ONSTACK handlers may run on it too. */
    SMALLEST_USABLE = 4608, /* a signal frame with AVX-512 state, and the agent's handler */
    SPARES = 32,
    GUARD_SIZE = 4096,
    GUARD_INSTALL =
        102, /* madvise, from Linux 6.13: a guard page that needs no mapping of its own */
};

static _Atomic(void *) spares[SPARES];

static __thread struct {
    void *memory;
    stack_t believed; /* what the program set, while the agent's stands in for it */
} signal_stack __attribute__((tls_model("initial-exec")));

static void *take_stack(void)
{
    for (size_t i = 0; i < SPARES; i++) {
        void *spare = atomic_load(&spares[i]) ? atomic_exchange(&spares[i], NULL) : NULL;

        if (spare)
            return spare;
    }

    void *memory =
        (void *)syscall(SYS_mmap, NULL, (long)STACK_SIZE, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1L, 0L);

    if (memory == MAP_FAILED)
        return NULL;
    madvise(memory, GUARD_SIZE, GUARD_INSTALL);
    return memory;
}

void signal_stack_install(void)
{
    stack_t current;

    if (real.sigaltstack(NULL, &current) != 0 || current.ss_size >= SMALLEST_USABLE)
        return;
    if (!signal_stack.memory && !(signal_stack.memory = take_stack()))
        return;
    signal_stack.believed = current;
    real.sigaltstack(&(stack_t){.ss_sp = signal_stack.memory, .ss_size = STACK_SIZE}, NULL);
}

void signal_stack_release(void)
{
    void *memory = signal_stack.memory;
    stack_t current;

    if (!memory || real.sigaltstack(NULL, &current) != 0 ||
        (current.ss_sp == memory &&
         real.sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL) != 0))
        return;
    signal_stack.memory = NULL;
    for (size_t i = 0; i < SPARES; i++) {
        void *none = NULL;

        if (atomic_compare_exchange_strong(&spares[i], &none, memory))
            return;
    }
    syscall(SYS_munmap, memory, (long)STACK_SIZE);
}

EXPORT int sigaltstack(const stack_t *stack, stack_t *old)
{
    const int result = REAL(sigaltstack)(stack, old);
    KEEP_ERRNO();

    if (result != 0 || !signal_stack.memory)
        return result;
    if (old && old->ss_sp == signal_stack.memory)
        *old = signal_stack.believed;
    if (stack && !agent_is_borrowed())
        signal_stack_install();
    return 0;
}
