/* Turns registers and a copy of the stack into frames. It does no I/O of its own, and
 * trusts none of its input: the stack bytes may be arbitrary, and may change while they are read.
 */
#ifndef VIGIL_UNWIND_UNWIND_H
#define VIGIL_UNWIND_UNWIND_H

#include "arch/registers.h"

#include <stdbool.h>
#include <stddef.h>

enum { UNWIND_MAX_FRAMES = 1024 };

struct stack_copy {
    uint64_t address; /* Of bytes[0]: the stack pointer, or up to a red zone below it. */
    const uint8_t *bytes;
    size_t size;

    /* Optional, and used only for code that always keeps frame pointers (JIT code, RULE_CHAINED),
     * where the callers lie outside the copy. The return addresses that were found by following the
     * frame pointer when the sample was taken: perf's user call chain, less its first entry, the
     * PC. */
    const uint64_t *chain;
    size_t chain_count;
    /* The thread is blocked or stopped, so its other stacks may be read from the process. This is
     * implied if its frame pointer is unknown. */
    bool at_rest;
    /* The thread runs on, but if the copy ends too soon the outer frames may be read from the
     * process. They are kept only if there is evidence that they have not changed. */
    bool may_extend;
    /* Another piece from the same moment, or NULL. Only its first three members count. */
    const struct stack_copy *outer;
};

enum unwind_end {
    UNWIND_COMPLETE,     /* Reached the outermost frame of a thread or a coroutine. */
    UNWIND_OUT_OF_BYTES, /* More of the stack would have helped. */
    UNWIND_UNMAPPED,     /* The next address is in no known code; the mappings may be stale. */
    UNWIND_TOO_DEEP,
    UNWIND_STUCK, /* No rule, or a frame that cannot be proved. */
};

enum frame_kind { MACHINE_FRAME, SOURCE_FRAME /* of an interpreter; its runtime adds it */ };

enum { UNKNOWN_CALLER = 0 }; /* the position of a frame that is known only to be there */

struct stack_frame {
    enum frame_kind kind;
    /* A source frame's function, by its id in the recording, and its line. Machine code has only a
     * position, which the process's mappings identify. That is a return address less one, so that
     * it lies in the call; for the leaf, and a frame that a signal interrupted, it is exact. */
    uint32_t code;
    uint64_t position;
    uint64_t sp; /* or a lower address in its stack, if a list of callers gave the frame */
};

struct unwound {
    size_t count;
    size_t sampled_count; /* The frames after these were read later than the sample. */
    enum unwind_end end;
    struct registers leaf;
    struct stack_frame frames[UNWIND_MAX_FRAMES]; /* leaf first, all within known code */
};

/* Where the rules for a process's code come from. */
struct unwind_source;

/* With only the PC and SP known, as for a blocked thread, the frame pointer is recovered where it
 * can be proved. Give any other registers that are known: vfork keeps its return address in one. */
void unwind(const struct unwind_source *source, const struct registers *registers,
            const struct stack_copy *stack, struct unwound *result);
/* Likewise, and leaves the registers as they are in the last frame that the copy leads to. */
void unwind_registers(const struct unwind_source *source, struct registers *registers,
                      const struct stack_copy *stack, struct unwound *result);

#endif
