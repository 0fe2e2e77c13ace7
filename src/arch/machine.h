/* What capture needs to know of the processor and its system calls. */
#ifndef VIGIL_ARCH_MACHINE_H
#define VIGIL_ARCH_MACHINE_H

#include "arch/registers.h"
#include "recording/record.h"

#include <sys/types.h>

uint64_t machine_perf_register_mask(void);
/* Returns the word after the registers. */
const uint64_t *machine_registers_from_perf(const uint64_t *words, struct registers *registers);

struct system_call_state {
    int64_t
        number; /* -1 if the thread is not in a call, or in one that returns nothing of its own */
    uint64_t arguments[6];
    int64_t result;
};

/* A thread in a ptrace stop. */
struct stopped_thread {
    struct registers registers;
    struct system_call_state call;
    /* The kernel has forgotten the call, and a signal's handler that has just returned to that
     * place would look the same. Then `call` is over, and its first argument is wrong. */
    bool may_follow_handler;
    uint64_t saved[40]; /* as the kernel gives them */
};

/* False unless it is a native thread. */
bool machine_read_stopped(pid_t tid, struct stopped_thread *thread);
/* Whether a handler that returned to just this state has left its frame, ending near `top`. */
bool machine_has_left_handler(pid_t tid, const struct stopped_thread *thread, uint64_t top);
/* Each puts the thread back as it was `then`, with one change. For the first two it was leaving a
 * call, and for the last it is entering one. */
void machine_return_from_call(pid_t tid, const struct stopped_thread *then, int64_t result);
void machine_call_again(pid_t tid, const struct stopped_thread *then,
                        const struct system_call_state *call);
void machine_replace_call(pid_t tid, const struct stopped_thread *then,
                          const struct system_call_state *call);

struct wait_kind {
    const char *name; /* NULL if unknown */
    enum thread_state state;
    int descriptor;  /* that it waits on, or -1 */
    bool is_restart; /* It carries on with an earlier call. */
};

/* What it means to be blocked in this system call. */
struct wait_kind machine_classify_wait(int64_t number, const uint64_t arguments[6]);

/* Adds what a system call's arguments tell the unwinder. */
void machine_registers_from_call(const uint64_t arguments[6], struct registers *registers);

#endif
