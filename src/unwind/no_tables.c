/* Steps through code that has no DWARF tables: rules read from instructions, JIT code, and
 * runtimes.
 *
 * The last two keep frame pointers, so where their callers lie outside the copy (on another
 * stack, or too deep) the walk goes on by the chain of frame pointers. That chain comes from the
 * moment of the sample, or from a thread that has not moved since. */
#include "unwind/code.h"
#include "unwind/walk.h"
#include <sys/param.h>

static bool follows_call(const struct walk *walk, uint64_t address, uint64_t *target)
{
    return walk->source->ask->follows_call(walk->source, address, target);
}

int step_to_a_call(struct walk *walk, const struct rule *rule)
{
    struct walk trial = *walk;
    const int outcome = step_plain(&trial, rule);

    if (outcome != STEP_DONE)
        return outcome;

    const uint64_t caller = trial.registers.value[REGISTER_PC];

    if (!follows_call(walk, caller, NULL))
        return rule_at(walk->source, caller)->kind == RULE_UNMAPPED ? UNWIND_UNMAPPED
                                                                    : UNWIND_STUCK;
    *walk = trial;
    return STEP_DONE;
}

/* The index of the frame at `fp` in the sample's chain, which is checked against the copy. */
static bool place_in_chain(const struct walk *walk, uint64_t fp, size_t *index)
{
    const struct stack_copy *stack = walk->stack;
    uint64_t at = walk->result->leaf.value[REGISTER_FP], caller;

    if (!is_known(&walk->result->leaf, REGISTER_FP))
        return false;
    for (*index = 0; *index < stack->chain_count; ++*index) {
        if (at == fp)
            return true;
        if (!stack_read(stack, at + 8, &caller) || caller != stack->chain[*index] ||
            !stack_read(stack, at, &at))
            break;
    }
    return false;
}

static bool add_frame(struct walk *walk, uint64_t address, uint64_t sp)
{
    if (walk->result->count == UNWIND_MAX_FRAMES)
        return false;
    walk->result->frames[walk->result->count++] =
        (struct stack_frame){.position = address, .sp = sp};
    return true;
}

/* A place in the chain of frame pointers. */
struct link {
    uint64_t fp;
    bool live;    /* The process may be read. */
    bool by_list; /* `index` holds, and `fp` only as far as frame sizes give it; else it is 0. */
    size_t index;
};

static bool next_caller(const struct walk *walk, struct link *link, uint64_t *caller)
{
    uint64_t frame[2];

    if (!link->by_list && stack_read(walk->stack, link->fp + 8, caller) &&
        stack_read(walk->stack, link->fp, &link->fp))
        return true;
    if (link->live) {
        if (!read_live(walk, link->fp, frame, sizeof frame))
            return false;
        link->fp = frame[0];
        *caller = frame[1];
        return true;
    }
    link->by_list = link->by_list || place_in_chain(walk, link->fp, &link->index);
    if (!link->by_list || link->index == walk->stack->chain_count)
        return false;
    *caller = walk->stack->chain[link->index++];
    return true;
}

/* Whether the outermost frames that a list gave still lie in the process. */
static bool listed_frames_last(const struct walk *walk, size_t count)
{
    enum { COMPARED = 16 };
    uint64_t caller;

    for (size_t i = count - MIN(count, COMPARED); i < count; i++)
        if (!read_live(walk, walk->result->frames[i].sp - 8, &caller, sizeof caller) ||
            unsigned_address(caller) != walk->result->frames[i].position + 1)
            return false;
    return true;
}

static enum unwind_end follow_links(struct walk *walk, struct link *link, bool unlisted)
{
    for (;; unlisted = false) {
        const uint64_t at = link->fp;
        uint64_t caller = 0, target = 0;

        if (!next_caller(walk, link, &caller))
            return UNWIND_OUT_OF_BYTES;
        caller = unsigned_address(caller);

        const struct rule rule = *rule_at(walk->source, caller - 1);

        if (link->by_list)
            link->fp = at && rule.kind >= RULE_CHAINED ? at + (uint64_t)rule.cfa_offset : 0;
        if (rule.kind == RULE_UNMAPPED)
            return UNWIND_OUT_OF_BYTES;
        if (unlisted && follows_call(walk, caller, &target) && target &&
            rule_at(walk->source, target)->kind == RULE_CHAINED)
            add_frame(walk, target, at);
        if (!add_frame(walk, caller - 1,
                       at ? at + (uint64_t)frame_pointer_rule.cfa_offset
                          : walk->result->frames[walk->result->count - 1].sp))
            return UNWIND_TOO_DEEP;
        if (rule.kind == RULE_OUTERMOST)
            return UNWIND_COMPLETE;
        /* Other code may keep no frame pointer, and the chain would skip its callers. */
        if (rule.kind < RULE_FRAME_POINTER && !(walk->source->has_jit && rule.kind >= RULE_NONE))
            return UNWIND_OUT_OF_BYTES;
    }
}

/* The kernel's list ends at 127 callers. The rest are read from the process a moment later, if the
 * end of the list is still there and no call contradicts its callee. */
enum unwind_end follow_chain(struct walk *walk, uint64_t fp, bool live, bool unlisted)
{
    const struct stack_frame *last = &walk->result->frames[walk->result->count - 1];
    struct link link = {fp, live};

    /* A callee that saved it below the copy has left its own frame pointer in place. */
    if (fp + sizeof fp == walk->stack->address && last->sp > walk->stack->address)
        next_caller(walk, &link, &(uint64_t){0});
    enum unwind_end end = follow_links(walk, &link, unlisted);
    const size_t listed = walk->result->count;

    if (end != UNWIND_OUT_OF_BYTES || !link.by_list || !link.fp ||
        link.index < walk->stack->chain_count || !listed_frames_last(walk, listed))
        return end;
    end = follow_links(walk, &(struct link){link.fp, true}, false);
    for (size_t i = listed; end == UNWIND_COMPLETE && i + 1 < walk->result->count; i++)
        end = judge_link(walk, i) == VERDICT_NO ? UNWIND_STUCK : end;
    if (end == UNWIND_COMPLETE && listed_frames_last(walk, listed))
        return end;
    walk->result->count = listed;
    return UNWIND_OUT_OF_BYTES;
}

enum unwind_end leave_the_copy(struct walk *walk, bool unlisted)
{
    if (!is_known(&walk->registers, REGISTER_FP))
        return UNWIND_OUT_OF_BYTES;
    return follow_chain(walk, walk->registers.value[REGISTER_FP],
                        walk->stack->at_rest || !is_known(&walk->result->leaf, REGISTER_FP),
                        unlisted);
}

static int step_by_frame_pointer(struct walk *walk)
{
    const int outcome = step_plain(walk, &frame_pointer_rule);
    const uint64_t caller = walk->registers.value[REGISTER_PC];

    if (outcome == UNWIND_OUT_OF_BYTES)
        return leave_the_copy(walk, false);
    /* Not every JIT keeps frame pointers. Compiled code, at least, is only returned to after a
     * call. */
    return outcome == STEP_DONE && rule_at(walk->source, caller - 1)->kind == RULE_PLAIN &&
                   !follows_call(walk, caller, NULL)
               ? UNWIND_STUCK
               : outcome;
}

static int step_or_search(struct walk *walk, bool needs_dispatcher)
{
    struct walk before = *walk;
    const size_t count = walk->result->count;
    const int outcome = step_by_frame_pointer(walk);
    const bool is_lost =
        outcome == STEP_DONE
            ? rule_at(walk->source, walk->registers.value[REGISTER_PC] - 1)->kind == RULE_UNMAPPED
            : walk->result->count == count;

    return is_lost && walk_from_generated_code(&before, needs_dispatcher) ? UNWIND_COMPLETE
                                                                          : outcome;
}

static bool is_generated(const struct walk *walk, uint64_t return_address)
{
    return rule_at(walk->source, return_address - 1)->kind == RULE_FRAME_POINTER;
}

/* A step by what the instructions say. An interpreter's return addresses follow no call. */
static int step_as_read(struct walk *walk, const struct rule *rule)
{
    struct walk trial = *walk;

    if (rule->kind == RULE_FRAME_POINTER)
        return UNWIND_STUCK;
    if (rule->kind != RULE_PLAIN || step_plain(&trial, rule) != STEP_DONE ||
        !is_generated(walk, trial.registers.value[REGISTER_PC]))
        return step_to_a_call(walk, rule);
    *walk = trial;
    return STEP_DONE;
}

static struct rule read_generated(const struct walk *walk)
{
    return READS_GENERATED_CODE
               ? walk->source->ask->infer(walk->source, walk->registers.value[REGISTER_PC])
               : frame_pointer_rule;
}

/* An interpreter such as HotSpot's moves its return address down to make room for its variables,
 * and keeps the SP that compiled code had below its frame pointer. */
static void restore_callers_sp(struct walk *walk, uint64_t fp)
{
    enum { MOST_MOVED = 16 << 10, ALIGNMENT = 16 };
    struct walk trial = *walk;
    uint64_t sp;

    if (!is_generated(walk, walk->registers.value[REGISTER_PC]) ||
        !stack_read(walk->stack, fp - sizeof sp, &sp) || sp % ALIGNMENT ||
        sp - walk->registers.value[REGISTER_SP] > MOST_MOVED)
        return;

    const struct rule rule = read_generated(walk);

    trial.registers.value[REGISTER_SP] = sp;
    if (rule.kind == RULE_PLAIN && rule.cfa_register == REGISTER_SP &&
        step_as_read(&trial, &rule) != UNWIND_STUCK)
        walk->registers.value[REGISTER_SP] = sp;
}

/* The instructions come first: where a function leaves the frame pointer alone, that would lead
 * past its callers. */
static int step_from_generated_code(struct walk *walk)
{
    const uint64_t fp = walk->registers.value[REGISTER_FP];
    const struct rule rule = read_generated(walk);
    int outcome = step_as_read(walk, &rule);

    if (outcome == STEP_DONE ||
        (outcome == UNWIND_OUT_OF_BYTES && rule.kind == RULE_PLAIN &&
         rule.cfa_register == REGISTER_SP &&
         walk->registers.value[REGISTER_SP] +
                 (uint64_t)(rule.cfa_offset - frame_pointer_rule.cfa_offset) !=
             fp))
        return outcome;
    if ((outcome = step_or_search(walk, false)) == STEP_DONE)
        restore_callers_sp(walk, fp);
    return outcome;
}

int step_chained(struct walk *walk, const struct rule *rule)
{
    const int outcome = step_plain(walk, rule);

    return outcome == STEP_DONE ? outcome : (int)leave_the_copy(walk, !has_frame(rule));
}

/* The return address is the start of the code that ends a coroutine. */
static int end_at_planted_frame(struct walk *walk)
{
    const uint64_t pc = walk->registers.value[REGISTER_PC];

    if (rule_at(walk->source, pc)->kind == RULE_UNMAPPED)
        return UNWIND_STUCK;
    walk->result->frames[walk->result->count - 1].position = pc;
    return UNWIND_COMPLETE;
}

static int step_by_inference(struct walk *walk, struct rule rule)
{
    const struct registers *registers = &walk->registers;
    const uint64_t pc = registers->value[REGISTER_PC];
    const bool has_jit = walk->source->has_jit;
    int outcome = UNWIND_STUCK;

    if (rule.kind != RULE_INFERRED)
        rule = walk->source->ask->infer(walk->source, pc);
    if (rule.kind == RULE_CLONE && is_known(registers, REGISTER_RESULT) &&
        registers->value[REGISTER_RESULT] == 0)
        return UNWIND_COMPLETE;
    if (rule.kind == RULE_NONE) {
        if (!has_jit && came_by_tables(walk, walk->result->count - 1) &&
            !follows_call(walk, pc, NULL))
            return end_at_planted_frame(walk);
    } else if (rule.cfa_register == REGISTER_FP && !is_known(registers, REGISTER_FP)) {
        return walk_without_frame_pointer(walk);
    } else {
        outcome = step_to_a_call(walk, &rule);
    }
    /* A JIT's own assembly, such as V8's builtins, lies in a file but follows its conventions. */
    return outcome != STEP_DONE && has_jit ? step_or_search(walk, true) : outcome;
}

int step_without_tables(struct walk *walk, struct rule rule)
{
    if (rule.kind >= RULE_RUNTIME)
        return walk->source->ask->step(walk, walk->result->frames[walk->result->count - 1].position,
                                       &rule);
    switch (rule.kind) {
    case RULE_CHAINED:
        return step_chained(walk, &rule);
    case RULE_FRAME_POINTER:
        return step_from_generated_code(walk);
    case RULE_CLONE: /* A runtime's own, whose new thread runs on an empty stack for a while. */
        return step_to_a_call(walk, &rule) == STEP_DONE ? STEP_DONE : UNWIND_COMPLETE;
    case RULE_PLANTED:
        return walk->interrupted ? step_by_inference(walk, rule) : end_at_planted_frame(walk);
    default:
        return step_by_inference(walk, rule);
    }
}
