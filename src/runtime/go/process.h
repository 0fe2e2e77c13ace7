/* Reads the Go runtime's structures out of a process that runs on. Nothing read is trusted. */
#ifndef VIGIL_RUNTIME_GO_PROCESS_H
#define VIGIL_RUNTIME_GO_PROCESS_H

#include "capture/tasks/tree.h"
#include "runtime/go/layout.h"

enum { GO_BATCH = 256, GO_MOST_REASONS = 256 };

struct go_process {
    struct process *process;
    struct module *module;
    uint64_t bias;
    const struct go_layout *layout; /* NULL until the runtime has started */
    int memory;                     /* a descriptor; 0 until it is opened, and -1 if that failed */
    uint8_t reason_states[GO_MOST_REASONS]; /* an enum thread_state; 0 until it is read */
    struct map machines;                    /* by thread id */
    struct buffer bytes;
};

enum go_place { GO_NOWHERE, GO_ON_THREAD, GO_PARKED };

/* A g at one moment. It has no padding. */
struct go_view {
    uint64_t id, start, labels;
    uint64_t stack_low, stack_high;
    uint64_t sp, pc; /* where it is parked, or where it entered a system call or C */
    uint8_t place;   /* an enum go_place */
    uint8_t state;   /* an enum thread_state, if it is parked */
    uint8_t is_in_call;
    uint8_t switches; /* counts the times that it has stopped running */
    uint32_t unused;
};

void go_process_free(struct go_process *go);
bool go_has_started(struct go_process *go);
/* The first thread may have ended. */
pid_t go_live_thread(const struct go_process *go);

/* The descriptor stays with this image, so that nothing is read from the next, or written to it. It
 * lasts while any thread does. False if it cannot be opened yet, or at all. */
bool go_open_memory(struct go_process *go);
/* These need that. The second gives 0 on failure. */
bool go_read(const struct go_process *go, uint64_t address, void *into, size_t size);
uint64_t go_read_word(const struct go_process *go, uint64_t address);
/* Reads `size` bytes at each of at most IOV_MAX addresses. Valid until the next reading of many. */
const uint8_t *go_read_many(struct go_process *go, const uint64_t *addresses, size_t count,
                            size_t size);

/* A variable of the runtime that Vigil has changed. A zeroed one has not been. */
struct go_setting {
    uint64_t address, before, written;
};

void go_set(const struct go_process *go, struct go_setting *setting, uint64_t address,
            uint64_t before, uint64_t value);
/* Unless the program has set it since. */
void go_put_back(const struct go_process *go, const struct go_setting *setting);

/* The m of the system monitor, a thread that never runs the program's code; 0 if there is none. */
uint64_t go_find_monitor(struct go_process *go);
/* Its thread, or 0. */
pid_t go_thread_of(const struct go_process *go, uint64_t machine);

/* The runtime's list only grows, and a g is used again by later goroutines. Gives the addresses
 * from number `first` on, at most GO_BATCH of them, and returns their count. */
size_t go_list(struct go_process *go, size_t first, uint64_t addresses[GO_BATCH]);
/* At most GO_BATCH. False if any could not be read. */
bool go_look(struct go_process *go, const uint64_t *addresses, size_t count, struct go_view *views);
/* The address of the g that the thread serves now, or 0. */
uint64_t go_current(struct go_process *go, struct thread *thread);

/* Whether the stack is whole, and each call in it can lead to the next frame. */
bool go_hangs_together(const struct go_process *go, const struct unwound *unwound);
/* The stack of a goroutine that is parked or in a call; NULL if it moved since `view` was taken.
 * Valid as for stacks_unwind. */
const struct unwound *go_unwind(struct go_process *go, struct capture *capture, uint64_t address,
                                const struct go_view *view);

/* crossing.c: the runtime's `cross`. */
uint64_t go_cross_stacks(struct go_process *go, const struct stack_copy *copy,
                         struct unwound *inner);

#endif
