/* Finds where a function starts in code that has neither symbols nor tables.
 *
 * It starts after a return, a jump or a call. So do many places within it, but from those the way
 * to the PC builds no frame that a caller could have: the stack ends up out of alignment, or the
 * return address is never saved. */
#include "unwind/code.h"

#include <sys/param.h>

enum { FARTHEST = 8192, MOST_TRIED = 128, STACK_ALIGNMENT = 16 };

bool code_rule_by_search(const struct code *code, uint64_t pc, struct rule *rule)
{
    uint64_t starts[MOST_TRIED];
    size_t count = 0;
    struct instruction step;
    bool follows_end = true;

    if (pc - code->address > code->size)
        return false;
    /* A decoder that starts within an instruction soon falls into step. */
    for (uint64_t at = pc - MIN(pc - code->address, FARTHEST); at < pc; at = step.next) {
        if (!code_decode(code, at, &step))
            step = (struct instruction){at + INSTRUCTION_ALIGNMENT, .flow = FLOW_STOP};
        if (step.flow == FLOW_PADDING)
            continue;
        if (follows_end && step.flow != FLOW_STOP)
            starts[count++ % MOST_TRIED] = at;
        follows_end = step.flow >= FLOW_JUMP;
    }
    for (size_t i = 1; i <= MIN(count, MOST_TRIED); i++) {
        const uint64_t start = starts[(count - i) % MOST_TRIED], offset = start - code->address;
        const struct code function = {start, code->bytes + offset,
                                      MIN(code->size - offset, pc - start + FARTHEST)};

        if (code_rule_by_entry(&function, pc, false, rule) &&
            rule->cfa_offset % STACK_ALIGNMENT == 0 && return_offset(rule->saved))
            return true;
    }
    return false;
}
