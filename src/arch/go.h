/* How Go's compiler uses the processor. */
#ifndef VIGIL_ARCH_GO_H
#define VIGIL_ARCH_GO_H

#include "unwind/rules.h"

struct go_convention {
    uint8_t goroutine_register;
    uint8_t pc_step;        /* the unit of addresses in its tables */
    const char *entries[2]; /* the program's entry, and what that jumps to */
};

extern const struct go_convention go_convention;

/* `size` is the frame's, as Go's tables give it. */
struct rule go_frame_rule(enum rule_kind kind, int64_t size);

#endif
