/* How Go's compiler uses the processor. */
#ifndef VIGIL_ARCH_GO_H
#define VIGIL_ARCH_GO_H

#include "unwind/code.h"

struct go_convention {
    uint8_t goroutine_register, second_result_register;
    uint8_t pc_step;        /* the unit of addresses in its tables */
    const char *entries[2]; /* the program's entry, and what that jumps to */
};

extern const struct go_convention go_convention;

/* `size` is the frame's, as Go's tables give it. */
struct rule go_frame_rule(enum rule_kind kind, int64_t size);

/* The counter that the runtime times waits by. */
uint64_t go_ticks(void);

enum go_use_kind {
    GO_LOADS = 1,
    GO_STORES = 2,
    GO_POINTS = 4, /* It takes the address. */
    GO_CALLS = 8,
    GO_COUNTS = 16, /* `value` is a constant. */
    GO_TOUCHES = GO_LOADS | GO_STORES | GO_POINTS,
};

/* A fixed address, or a constant, in an instruction. */
struct go_use {
    enum go_use_kind kind;
    uint64_t value;
};

/* Gives the first `room` uses in a function, in the order of its code, and returns their count. */
size_t go_find_uses(const struct code *function, struct go_use *uses, size_t room);

#endif
