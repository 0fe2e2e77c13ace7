/* Unwinds every kind of sample, and gives each distinct stack an id in the recording. */
#ifndef VIGIL_CAPTURE_STACKS_STACKS_H
#define VIGIL_CAPTURE_STACKS_STACKS_H

#include "capture/tasks/tree.h"

struct stacks *stacks_new(struct capture *capture);
void stacks_free(struct stacks *stacks);
struct namer *stacks_namer(struct stacks *stacks);

/* The result is valid until the next call of either. */
const struct unwound *stacks_unwind(struct stacks *stacks, struct process *process,
                                    const struct registers *registers,
                                    const struct stack_copy *copy);
/* The same for a thread that is not running, whose stack is read as far as needed. NULL, with
 * errno, if its memory cannot be read. */
const struct unwound *stacks_unwind_in_place(struct stacks *stacks, const struct thread *thread,
                                             const struct registers *registers);

/* Leaves out the innermost `skip` frames. A stack that is cut hangs under [truncated]. */
int64_t stacks_add(struct stacks *stacks, struct process *process, const struct unwound *unwound,
                   size_t skip);
/* What `stack` was made from, if it is the latest to be unwound and added; else NULL. */
const struct unwound *stacks_latest(const struct stacks *stacks, int64_t stack);
/* `longer`, which has the kernel's frames on top, takes the place of `stack` as the latest. */
void stacks_extend_latest(struct stacks *stacks, int64_t stack, int64_t longer);
/* A word of the bytes that it was unwound from, for as long as its sample is being handled. */
bool stacks_latest_word(const struct stacks *stacks, uint64_t address, uint64_t *word);
/* `caller`, which may be 0, with one more frame that is only a name. */
int64_t stacks_add_name(struct stacks *stacks, int64_t caller, const char *name);

/* Reads the process's code mappings from /proc. */
void process_read_maps(struct process *process);

#endif
