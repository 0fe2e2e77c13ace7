#include "arch/go.h"

const struct go_convention go_convention = {REGISTER_R14, 1, {"_rt0_amd64_linux", "_rt0_amd64"}};

/* vfork has popped its return address into a register. */
static const struct general_rule in_vfork = {
    .cfa = {(const struct operation[]){{OP_REGISTER, REGISTER_SP}}, 1},
    .registers[REGISTER_PC] = {(const struct operation[]){{OP_REGISTER, REGISTER_R12}}, 1},
};

struct rule go_frame_rule(enum rule_kind kind, int64_t size)
{
    if (size == -CALL_PUSHES)
        return (struct rule){RULE_GENERAL, .general = &in_vfork};
    /* Go preserves only the frame pointer, which is the first word of any frame. */
    return (struct rule){
        kind,
        REGISTER_SP,
        {size > 0 ? -2 : 0, SAVED_LOST, SAVED_LOST, SAVED_LOST, SAVED_LOST, SAVED_LOST},
        {size + CALL_PUSHES},
    };
}
