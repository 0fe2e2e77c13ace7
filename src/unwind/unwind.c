/* The loop over frames, and the step for plain rules, which is all that most stacks need. */
#include "unwind/walk.h"

__attribute__((always_inline)) static inline int take_plain_step(struct walk *walk,
                                                                 const struct rule *rule)
{
    struct registers *registers = &walk->registers;
    const uint64_t sp = registers->value[REGISTER_SP];
    const uint64_t cfa = registers->value[rule->cfa_register] + (uint64_t)rule->cfa_offset;
    const int64_t offset = return_offset(rule->saved);
    uint64_t known = (registers->known & PRESERVED_MASK) | PC_AND_SP;
    uint64_t caller = registers->value[REGISTER_RETURN];

    /* Only a function that has made no call can do without a frame. */
    if (!is_known(registers, rule->cfa_register) ||
        (offset ? cfa <= sp
                : cfa < sp || !walk->interrupted || !is_known(registers, REGISTER_RETURN)))
        return UNWIND_STUCK;
    if (offset && !stack_read(walk->stack, cfa + (uint64_t)offset, &caller))
        return missing(walk, cfa + (uint64_t)offset);
    registers->value[REGISTER_PC] = unsigned_address(caller);
#pragma GCC unroll 6
    for (size_t i = 0; i < PRESERVED_COUNT; i++) {
        const unsigned number = preserved_registers[i];
        const uint64_t slot = cfa + (uint64_t)rule->saved[i] * 8;

        if (!rule->saved[i])
            continue;
        /* Tables go on naming a slot after the epilogue has popped it. Such a slot lies below the
         * SP and may be outside the copy, but the register has its old value again. */
        if (rule->saved[i] != SAVED_LOST &&
            stack_read(walk->stack, slot, &registers->value[number]))
            known |= REGISTER_BIT(number);
        else if (slot >= sp)
            known &= ~REGISTER_BIT(number);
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
           rule_at(walk->source, walk->result->frames[frame_count - 1].position)->kind ==
               RULE_PLAIN;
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
        result->frames[result->count++] =
            (struct stack_frame){.position = address, .sp = walk->registers.value[REGISTER_SP]};
        if (CALL_PUSHES == 0 && walk->interrupted && !is_known(&walk->registers, REGISTER_RETURN)) {
            if ((outcome = walk_without_return_address(walk)) != STEP_DONE)
                return outcome;
            rule = rule_at(walk->source, address);
        }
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
    struct walk walk = {source, stack, result, *registers, true, MAX_TRIALS};

    walk.registers.known |= PC_AND_SP;
    result->count = 0;
    result->leaf = *registers;
    result->end = walk_frames(&walk);
    result->sampled_count = result->count;
    if (result->end == UNWIND_OUT_OF_BYTES && stack->may_extend)
        result->end = walk_beyond_copy(&walk);
}

void unwind_registers(const struct unwind_source *source, struct registers *registers,
                      const struct stack_copy *stack, struct unwound *result)
{
    struct walk walk = {source, stack, result, *registers, true};

    result->count = 0;
    result->end = walk_frames(&walk);
    *registers = walk.registers;
}
