/* The rest of a stopped thread's state, and a way to have it call a function. */
#ifndef VIGIL_ARCH_DETOUR_H
#define VIGIL_ARCH_DETOUR_H

#include "arch/machine.h"

/* Of the addresses that the kernel gives out unasked. */
extern const unsigned machine_address_bits;
/* Whether a thread's local variables lie above libc's descriptor of it. The thread pointer is
 * between the two. */
extern const bool machine_has_locals_on_top;
/* The thread pointer. */
uint64_t machine_descriptor_of(const struct stopped_thread *thread);
/* Replaces the content of `into` with the floating-point and vector registers. */
bool machine_read_vectors(pid_t tid, struct buffer *into);

/* Where in the code of libc or the vDSO a signal handler returns to, or -1. */
ssize_t machine_find_signal_return(const uint8_t *code, size_t size);

/* Whether the stop has interrupted a wait that can be begun again, and that no allocator or loader
 * makes. */
bool machine_is_in_plain_wait(const struct stopped_thread *thread);

struct detour {
    uint64_t function, signal_return;
    const char *text; /* the first argument */
    uint64_t number;  /* the second */
};

/* Writes below `sp`, unless that is 0. Returns the address, or 0. */
uint64_t machine_push(pid_t tid, uint64_t sp, const void *bytes, size_t size, uint64_t alignment);

/* Once it runs again, the thread makes the call with every signal blocked, and then puts itself
 * back as a signal handler's return would. So it needs no tracer for that. The thread must be in no
 * system call, or in a plain wait. After a failure it is as it was. */
bool machine_begin_detour(pid_t tid, const struct stopped_thread *thread,
                          const struct detour *detour);

#endif
