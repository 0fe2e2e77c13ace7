/* Unwinds through the functions in which Go's runtime fakes a call or changes stacks. */
#include "runtime/go/table.h"

#include "unwind/code.h"
#include "unwind/walk.h"

/* A caller's frame pointer that is farther from the SP than this is taken to be on another stack.
 */
enum { NEAR_FRAME = 2048 };
/* What a faked call puts on the stack, where it must keep a link register. */
enum { KEPT_LINK = CALL_PUSHES > 0 ? 0 : 16 };

/* The caller was interrupted, perhaps just where its frame changes size. */
static int step_injected(struct walk *walk, const struct rule *rule)
{
    const int outcome = step_chained(walk, rule);

    /* A sample whose signal queued behind Go's own arrives before the faked call has begun. */
    if (outcome == STEP_DONE && walk->result->count == 1 && !has_frame(rule))
        walk->result->count = 0;
    if (outcome == STEP_DONE && KEPT_LINK > 0) {
        struct registers *registers = &walk->registers;

        if (!stack_read(walk->stack, registers->value[REGISTER_SP],
                        &registers->value[REGISTER_RETURN]))
            return UNWIND_OUT_OF_BYTES;
        registers->known |= REGISTER_BIT(REGISTER_RETURN);
        registers->value[REGISTER_SP] += KEPT_LINK;
    }
    walk->interrupted = true;
    return outcome;
}

/* The function may be on either stack, but its frame pointer stays on the goroutine's. */
static int step_switch(struct walk *walk, const struct rule *rule)
{
    const uint64_t cfa = walk->registers.value[REGISTER_SP] + (uint64_t)rule->cfa_offset;
    const uint64_t fp = walk->registers.value[REGISTER_FP];
    const bool is_near = has_frame(rule) ? fp == cfa + (uint64_t)rule->saved[PRESERVED_FP] * 8
                                         : fp + sizeof fp - cfa < NEAR_FRAME;
    /* With a link register, the SP moves before the frame pointer does, and back after it. */
    const bool is_at_edge = CALL_PUSHES == 0 && walk->interrupted && fp + sizeof fp == cfa;
    const bool unmoved = (has_frame(rule) || walk->interrupted) &&
                         (is_near || is_at_edge || !is_known(&walk->registers, REGISTER_FP));

    if (unmoved && step_to_a_call(walk, rule) == STEP_DONE)
        return STEP_DONE;
    /* With a link register, a frame pointer does not tell where its frame ends. */
    if (CALL_PUSHES > 0 && has_frame(rule) &&
        step_to_a_call(walk, &frame_pointer_rule) == STEP_DONE)
        return STEP_DONE;
    return leave_the_copy(walk, !has_frame(rule));
}

/* Whether the arguments of runtime.asmcgocall, near `fp`, name the C function that was sampled. */
static bool still_calls_c(const struct walk *walk, uint64_t fp, size_t frame_count)
{
    uint64_t words[7];
    size_t frame = frame_count - 1;

    while (frame > 0 &&
           rule_at(walk->source, walk->result->frames[frame].position)->kind >= RULE_CHAINED)
        frame--;
    if (!read_live(walk, fp - 4 * 8, words, sizeof words))
        return false;
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
        const enum rule_kind kind = rule_at(walk->source, words[i])->kind;

        if (kind != RULE_UNMAPPED && kind < RULE_CHAINED &&
            walk->source->ask->leads_to(walk->source, words[i],
                                        walk->result->frames[frame].position) != VERDICT_NO)
            return true;
    }
    return false;
}

/* The system stack holds the goroutine and its depth, for the way back. */
static bool still_in_call(const struct walk *walk, size_t frame_count)
{
    const uint64_t sp = walk->registers.value[REGISTER_SP];
    uint8_t now[64];

    return stack_holds(walk->stack, sp, sizeof now) && read_live(walk, sp, now, sizeof now) &&
           memcmp(now, walk->stack->bytes + (sp - walk->stack->address), sizeof now) == 0 &&
           still_calls_c(walk, walk->registers.value[REGISTER_FP], frame_count);
}

/* C code breaks the chain of frame pointers, so the goroutine's stack is read from the process.
 * That stack stands still for as long as the call lasts, which is checked before and after. */
static int step_to_c(struct walk *walk, const struct rule *rule)
{
    const size_t count = walk->result->count;
    const int outcome = step_switch(walk, rule);

    if (outcome != UNWIND_OUT_OF_BYTES || walk->result->count > count ||
        !is_known(&walk->registers, REGISTER_FP) || !still_in_call(walk, count))
        return outcome;
    if (follow_chain(walk, walk->registers.value[REGISTER_FP], true, !has_frame(rule)) ==
            UNWIND_COMPLETE &&
        still_in_call(walk, count))
        return UNWIND_COMPLETE;
    walk->result->count = count;
    return UNWIND_OUT_OF_BYTES;
}

int go_step(struct walk *walk, const struct rule *rule)
{
    if (rule->kind == GO_INJECTED)
        return step_injected(walk, rule);
    return rule->kind == GO_SWITCH ? step_switch(walk, rule) : step_to_c(walk, rule);
}
