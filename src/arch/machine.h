/* What capture needs to know of the processor and its system calls. */
#ifndef VIGIL_ARCH_MACHINE_H
#define VIGIL_ARCH_MACHINE_H

#include "arch/registers.h"
#include "recording/record.h"

#include <sys/types.h>

uint64_t machine_perf_register_mask(void);
/* Returns the word after the registers. */
const uint64_t *machine_registers_from_perf(const uint64_t *words, struct registers *registers);

/* For a thread in a ptrace stop. With `undo_interruption`, a system call that the stop made fail
 * with EINTR is set up to run again. False unless it is a native thread. */
bool machine_registers_from_ptrace(pid_t tid, bool undo_interruption, struct registers *registers);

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
