/* The loop over frames, and the step for plain rules, which is all that most stacks need. */
#include "unwind/walk.h"

__attribute__((always_inline)) static inline int take_plain_step(struct walk *walk,
                                                                 const struct rule *rule)
{
    struct registers *registers = &walk->registers;
    const uint64_t sp = registers->value[REGISTER_SP];
    const uint64_t cfa = registers->value[rule->cfa_register] + (uint64_t)rule->cfa_offset;
    uint32_t known = (registers->known & PRESERVED_MASK) | 1 << REGISTER_SP | 1 << REGISTER_PC;

    if (!is_known(registers, rule->cfa_register) || cfa <= sp)
        return UNWIND_STUCK;
    if (!stack_read(walk->stack, cfa - 8, &registers->value[REGISTER_PC]))
        return missing(walk, cfa - 8);
#pragma GCC unroll 6
    for (size_t i = 0; i < PRESERVED_COUNT; i++) {
        const unsigned number = preserved_registers[i];
        const uint64_t slot = cfa + (uint64_t)(rule->saved[i] * 8);

        if (!rule->saved[i])
            continue;
        /* Tables go on naming a slot after the epilogue has popped it. Such a slot lies below the
         * SP and may be outside the copy, but the register has its old value again. */
        if (rule->saved[i] != SAVED_LOST &&
            stack_read(walk->stack, slot, &registers->value[number]))
            known |= 1U << number;
        else if (slot >= sp)
            known &= ~(1U << number);
    }
    registers->value[REGISTER_SP] = cfa;
    registers->known = known;
    walk->interrupted = false;
    return STEP_DONE;
}

int step_plain(struct walk *walk, const struct rule *rule)
{
    return take_plain_step(walk, rule);
}

static bool needs_frame_pointer(const struct rule *rule)
{
    if (rule->kind != RULE_GENERAL)
        return rule->cfa_register == REGISTER_FP && rule->kind != RULE_FRAME_POINTER;

    const struct expression *cfa = &rule->general->cfa;

    return cfa->count && cfa->operations[0].code == OP_REGISTER &&
           cfa->operations[0].number == REGISTER_FP;
}

bool came_by_tables(const struct walk *walk, size_t frame_count)
{
    /* Not from the leaf, which may be halfway through a switch of stacks. */
    return !walk->on_trial && !walk->interrupted && frame_count > 1 &&
           rule_at(walk->source, walk->result->addresses[frame_count - 1])->kind == RULE_PLAIN;
}

enum unwind_end walk_frames(struct walk *walk)
{
    struct unwound *result = walk->result;

    for (;;) {
        const uint64_t address = walk->registers.value[REGISTER_PC] - !walk->interrupted;
        const struct rule *rule = rule_at(walk->source, address);
        int outcome;

        if (rule->kind == RULE_UNMAPPED) /* A return address of 0 marks the end of a stack. */
            return address == UINT64_MAX && came_by_tables(walk, result->count) ? UNWIND_COMPLETE
                                                                                : UNWIND_UNMAPPED;
        if (result->count == UNWIND_MAX_FRAMES)
            return UNWIND_TOO_DEEP;
        result->addresses[result->count++] = address;
        if (!is_known(&walk->registers, REGISTER_FP) && needs_frame_pointer(rule))
            return walk_without_frame_pointer(walk);

        if (__builtin_expect(rule->kind == RULE_PLAIN, 1))
            outcome = take_plain_step(walk, rule);
        else if (rule->kind == RULE_OUTERMOST)
            outcome = UNWIND_COMPLETE;
        else if (rule->kind == RULE_GENERAL)
            outcome = step_general(walk, rule->general);
        else
            outcome = step_without_tables(walk, *rule);
        if (outcome != STEP_DONE)
            return outcome;
    }
}

void unwind(const struct unwind_source *source, const struct registers *registers,
            const struct stack_copy *stack, struct unwound *result)
{
    enum { MAX_TRIALS = 64 };
    struct walk walk = {source, stack, registers, result, *registers, true, MAX_TRIALS};

    walk.registers.known |= 1 << REGISTER_SP | 1 << REGISTER_PC;
    result->count = result->root_stack = 0;
    result->go_register =
        is_known(registers, REGISTER_GOROUTINE) ? registers->value[REGISTER_GOROUTINE] : 0;
    result->end = walk_frames(&walk);
    if (!result->root_stack)
        result->root_stack = walk.registers.value[REGISTER_SP] - 1;
    if (result->end == UNWIND_OUT_OF_BYTES && stack->may_extend)
        result->end = walk_beyond_copy(&walk);
}
