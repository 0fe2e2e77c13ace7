/* Runs a function from its entry to a PC, where the SP shows how far it has moved. */
#include "unwind/code_run.h"

#include "base/map.h"

enum { ENTRY_BUDGET = 1 << 18 };

/* A run over all of a function's ways. */
struct survey {
    const struct code *function;
    uint64_t goal;
    struct machine at_goal, in_body; /* `pc` is 0 until they are set */
    machine_list pending;
    struct map seen; /* to an index in `stack_pointers`, plus one */
    ARRAY(struct value) stack_pointers;
    size_t steps;
};

/* Widens the machine's SP to cover earlier visits to its PC. False if there is nothing new. */
static bool visit(struct survey *survey, struct machine *machine)
{
    const uint64_t number = map_get(&survey->seen, machine->pc);
    struct value *sp = &machine->registers[REGISTER_SP];

    if (!number || !survey->stack_pointers.items) {
        ARRAY_PUSH(survey->stack_pointers, *sp);
        map_put(&survey->seen, machine->pc, survey->stack_pointers.count);
        return true;
    }

    struct value *old = &survey->stack_pointers.items[number - 1];

    if (same(*old, *sp))
        return false;
    *sp =
        old->kind == VALUE_SUM && sp->kind == VALUE_SUM && old->base == sp->base
            ? (struct value){VALUE_SUM, sp->base, MAX(old->offset, sp->offset), DISTANCE_UNBOUNDED}
            : (struct value){0};
    if (same(*old, *sp))
        return false;
    *old = *sp;
    return true;
}

static void run_from(struct survey *survey, const struct machine *start, uint64_t pc)
{
    struct instruction step;

    run_fork(&survey->pending, start, pc);
    while (survey->pending.count) {
        struct machine machine = survey->pending.items[--survey->pending.count];

        while (survey->steps++ < ENTRY_BUDGET && visit(survey, &machine)) {
            if (machine.pc == survey->goal)
                survey->at_goal = machine;
            if (!code_decode(survey->function, machine.pc, &step))
                break;
            run_execute(&machine, &step);

            const bool has_frame = machine.registers[REGISTER_SP].offset < 0;

            if (has_frame && ((step.flow == FLOW_JUMP && !step.target) ||
                              (step.flow == FLOW_CALL && !survey->in_body.pc)))
                survey->in_body = machine;
            if (step.flow == FLOW_BRANCH)
                run_fork(&survey->pending, &machine, step.target);
            else if (step.flow == FLOW_JUMP && step.target)
                machine.pc = step.target;
            else if (step.flow == FLOW_JUMP || step.flow >= FLOW_RETURN)
                break;
        }
    }
}

/* The machine at `pc`. With `all_blocks`, code that no branch reaches (the cases of a switch,
 * handlers of exceptions) is taken to begin with the frame that the function's body has. */
static bool run_to(const struct code *function, uint64_t pc, bool all_blocks,
                   struct machine *result)
{
    struct survey survey = {.function = function, .goal = pc};
    struct machine body = run_begin(function->address);
    struct instruction step;

    run_from(&survey, &body, function->address);
    body = survey.in_body;
    for (uint64_t at = function->address;
         all_blocks && body.pc && survey.steps++ < ENTRY_BUDGET && code_decode(function, at, &step);
         at = step.next)
        if (step.flow != FLOW_PADDING && !map_get(&survey.seen, at))
            run_from(&survey, &body, at);
    ARRAY_FREE(survey.pending);
    ARRAY_FREE(survey.stack_pointers);
    map_free(&survey.seen);
    *result = survey.at_goal;
    return result->pc && survey.steps < ENTRY_BUDGET;
}

bool code_runs_to(const struct code *code, uint64_t pc)
{
    struct machine machine;

    return run_to(code, pc, false, &machine);
}

bool code_rule_by_entry(const struct code *function, uint64_t pc, bool is_whole, struct rule *rule)
{
    struct machine machine;

    if (!run_to(function, pc, is_whole, &machine))
        return false;

    const uint8_t base = is_exact(machine.registers[REGISTER_SP]) ? REGISTER_SP : REGISTER_FP;

    if (!is_exact(machine.registers[base]) || !is_on_stack(machine.registers[base]))
        return false;
    *rule = (struct rule){RULE_INFERRED, base,
                          .cfa_offset = CALL_PUSHES - machine.registers[base].offset};
    for (size_t i = 0; i < PRESERVED_COUNT; i++) {
        const struct value original = {VALUE_SUM, preserved_registers[i]};

        rule->saved[i] = same(machine.registers[original.base], original) ? 0 : SAVED_LOST;
        for (size_t n = machine.store_count; n-- > 0;)
            if (same(machine.stores[n].content, original) && is_on_stack(machine.stores[n].place))
                rule->saved[i] = slot_of(machine.stores[n].place.offset - CALL_PUSHES);
    }
    return finds_caller(rule);
}

struct distance code_frame_size(const struct code *function, uint64_t pc)
{
    struct machine machine;
    const bool reached = run_to(function, pc, true, &machine);
    const struct value sp = machine.registers[REGISTER_SP], fp = machine.registers[REGISTER_FP];

    if (!reached || !is_on_stack(sp) || !is_on_stack(fp) || fp.offset < sp.offset ||
        fp.slack > sp.slack)
        return (struct distance){0, DISTANCE_UNBOUNDED};

    const uint32_t least = (uint32_t)(fp.offset - sp.offset);

    return (struct distance){least, sp.slack > MAX_OFFSET ? DISTANCE_UNBOUNDED
                                                          : least + sp.slack - fp.slack};
}
