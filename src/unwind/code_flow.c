/* Runs code from a PC to its way out. The SP at a return gives the CFA, and the preserved registers
 * show where they were saved. */
#include "unwind/code_run.h"

#include "base/map.h"

enum { RETURN_BUDGET = 4096, GENERATED_BUDGET = 1 << 14, LONGEST_STUB = 6, LONGEST_PROLOGUE = 64 };
enum { CALLER_BUDGET = 1 << 16 }; /* Few calls are ever in a stack, and what is found is kept. */

/* `extra` is how much lies on the stack above the return address. */
static bool rule_at_return(const struct machine *machine, int extra, struct rule *rule)
{
    const struct value sp = value_plus(machine->registers[REGISTER_SP], extra);

    if (!is_exact(sp) || run_stored_at(machine, sp))
        return false;
    if (sp.base != REGISTER_FP &&
        same(machine->registers[REGISTER_FP], (struct value){VALUE_LOADED, REGISTER_FP})) {
        *rule = frame_pointer_rule;
        rule->kind = RULE_INFERRED;
        return true;
    }
    *rule = (struct rule){RULE_INFERRED, sp.base, .cfa_offset = sp.offset + CALL_PUSHES};
    for (size_t i = 0; i < PRESERVED_COUNT; i++) {
        const struct value value = machine->registers[preserved_registers[i]];

        if (value.kind == VALUE_LOADED && value.base == sp.base)
            rule->saved[i] = slot_of(value.offset - rule->cfa_offset);
        else if (!same(value, (struct value){VALUE_SUM, preserved_registers[i]}))
            rule->saved[i] = SAVED_LOST;
    }
    if (!finds_caller(rule))
        rule->kind = RULE_NONE;
    return rule->kind != RULE_NONE;
}

/* A compiled function that calls has a frame, if only for alignment. Without one, the way here has
 * likely run past a call that never returns, into the next function. */
static bool lacks_frame_for_call(const struct machine *machine)
{
    enum { SHORT_TAIL = 4 };

    return same(machine->registers[REGISTER_SP], machine->sp_at_call) &&
           machine->since_call > SHORT_TAIL;
}

static bool has_restored_frame_pointer(const struct machine *machine)
{
    return same(machine->registers[REGISTER_FP], (struct value){VALUE_LOADED, REGISTER_FP});
}

/* The only way to a return may be past a jump: an emulator's to its next block, or one to a stub
 * that will patch the code. What follows in memory has the same frame, if it saves the frame
 * pointer. */
static void stray_past_jump(machine_list *later, struct machine machine)
{
    machine.has_strayed = true;
    if (is_exact(machine.sp_at_call) && same(machine.registers[REGISTER_SP], machine.sp_at_call))
        run_fork(later, &machine, machine.pc);
}

static bool is_plausible(const struct machine *machine, const struct rule *rule)
{
    return !lacks_frame_for_call(machine) &&
           (!machine->has_strayed ||
            (rule->cfa_register == REGISTER_SP && rule->saved[PRESERVED_FP] < 0));
}

enum way_out { WAY_NONE, WAY_BY_JUMP, WAY_BY_RETURN };

/* Ways without calls are tried first, as they cannot run past the function's end. A jump through a
 * pointer counts as a tail call only if there is no return. Generated code has many ways to return
 * that are not understood, so there the search ends as soon as a frame pointer was seen in use. */
static enum way_out find_way_out(const struct code_reader *reader, uint64_t pc,
                                 uint64_t resolver_slot, bool is_generated, struct rule *rule)
{
    machine_list pending = {0}, after_calls = {0}, past_jumps = {0};
    struct machine machine = run_begin(pc);
    struct instruction step;
    struct map seen = {0};
    struct rule by_jump = {RULE_NONE};
    size_t budget = is_generated ? GENERATED_BUDGET : RETURN_BUDGET;
    bool found = false;

    *rule = by_jump;
    if (code_call_before(reader->at(reader, pc), pc, &step)) {
        budget = is_generated ? budget : CALLER_BUDGET;
        machine.sp_at_call = machine.registers[REGISTER_SP];
        machine.registers[REGISTER_RETURN] = (struct value){0};
    }
    ARRAY_PUSH(pending, machine);
    while (!found && (pending.count || after_calls.count || past_jumps.count)) {
        machine_list *list = pending.count       ? &pending
                             : after_calls.count ? &after_calls
                                                 : &past_jumps;

        machine = list->items[--list->count];
        while (seen.count < budget && !map_put(&seen, machine.pc, 1) &&
               code_decode(reader->at(reader, machine.pc), machine.pc, &step) &&
               step.flow != FLOW_STOP) {
            /* A generated stub may take the return address off the stack, so it is not entered. */
            if (is_generated && step.flow == FLOW_JUMP && machine.has_just_left)
                step.flow = FLOW_RETURN;
            run_execute(&machine, &step);
            machine.since_call++;
            machine.has_just_left = step.effect == EFFECT_POP && step.to == REGISTER_FP;
            if (is_generated && step.flow == FLOW_JUMP)
                stray_past_jump(&past_jumps, machine);
            if (step.flow == FLOW_BRANCH) {
                run_fork(&pending, &machine, step.target);
            } else if (step.flow == FLOW_JUMP && step.target) {
                machine.pc = step.target;
            } else if (step.flow == FLOW_CALL) {
                if (machine.sp_at_call.kind == VALUE_UNKNOWN) {
                    machine.sp_at_call = machine.registers[REGISTER_SP];
                    machine.since_call = 0;
                }
                run_fork(&after_calls, &machine, machine.pc);
                break;
            } else if (step.is_switch) { /* One of its cases follows. */
                run_fork(&after_calls, &machine, machine.pc);
                break;
            } else if (step.flow == FLOW_JUMP && !step.slot) {
                if (by_jump.kind == RULE_NONE && !machine.has_strayed &&
                    !same(machine.registers[REGISTER_SP], machine.sp_at_call))
                    rule_at_return(&machine, 0, &by_jump);
                break;
            } else if (step.flow == FLOW_RETURN || step.flow == FLOW_JUMP) {
                /* A jump through a fixed slot is a tail call. The binder takes more words. */
                found = rule_at_return(&machine,
                                       step.slot && step.slot == resolver_slot ? BINDER_PUSHES : 0,
                                       rule) &&
                        is_plausible(&machine, rule);
                break;
            }
        }
        if (is_generated && !found && has_restored_frame_pointer(&machine)) {
            by_jump.kind = RULE_NONE;
            break;
        }
    }
    ARRAY_FREE(pending);
    ARRAY_FREE(after_calls);
    ARRAY_FREE(past_jumps);
    map_free(&seen);
    if (found || by_jump.kind == RULE_NONE)
        return found ? WAY_BY_RETURN : WAY_NONE;
    *rule = by_jump;
    return WAY_BY_JUMP;
}

struct whole_code {
    struct code_reader reader;
    const struct code *code;
};

static const struct code *all_of(const struct code_reader *reader, uint64_t address)
{
    (void)address;
    return ((const struct whole_code *)reader)->code;
}

bool code_rule_by_return(const struct code *code, uint64_t pc, uint64_t resolver_slot,
                         struct rule *rule)
{
    const struct whole_code whole = {{all_of}, code};

    return find_way_out(&whole.reader, pc, resolver_slot, false, rule) != WAY_NONE;
}

static bool decode_at(const struct code_reader *reader, uint64_t address, struct instruction *step)
{
    return code_decode(reader->at(reader, address), address, step);
}

/* By a call of the next instruction, or by way of a register and just before a jump. */
static bool pushes_own_address(const struct code_reader *reader, uint64_t pc)
{
    struct instruction first, push, jump;

    if (!decode_at(reader, pc, &first))
        return false;
    if (first.flow == FLOW_CALL)
        return first.target == first.next;
    return first.effect == EFFECT_CLOBBER && decode_at(reader, first.next, &push) &&
           push.effect == EFFECT_PUSH && first.written == REGISTER_BIT(push.from) &&
           decode_at(reader, push.next, &jump) && jump.flow == FLOW_JUMP && jump.target;
}

/* HotSpot makes a method that it has discarded return to a stub at its end, which pushes its own
 * address and never returns. The frame is the one that the epilogue before it takes down. */
static uint64_t stand_in_for(const struct code_reader *reader, uint64_t pc)
{
    enum { FARTHEST = 8192 };
    struct instruction step;

    if (!pushes_own_address(reader, pc))
        return pc;
    for (uint64_t at = pc - 1; pc - at < FARTHEST; at--)
        if (decode_at(reader, at, &step) && step.effect == EFFECT_MOVE && step.to == REGISTER_SP &&
            step.from == REGISTER_SP && decode_at(reader, step.next, &step) &&
            step.effect == EFFECT_POP && step.to == REGISTER_FP)
            return at;
    return pc;
}

struct rule code_rule_of_generated(const struct code_reader *reader, uint64_t pc)
{
    struct rule rule;
    const enum way_out way = find_way_out(reader, stand_in_for(reader, pc), 0, true, &rule);

    rule.kind = way == WAY_BY_RETURN ? RULE_PLAIN : RULE_INFERRED;
    return way == WAY_NONE ? frame_pointer_rule : rule;
}

uint64_t code_frame_at_jump(const struct code *code, uint64_t entry, uint64_t pc)
{
    struct machine machine = run_begin(entry);
    const struct value *sp = &machine.registers[REGISTER_SP];
    struct instruction step;

    for (int i = 0; i < LONGEST_PROLOGUE && code_decode(code, machine.pc, &step); i++) {
        if (machine.pc == pc || step.flow > FLOW_PADDING)
            return (machine.pc == pc || (step.flow == FLOW_JUMP && !step.target)) &&
                           is_exact(*sp) && is_on_stack(*sp) && sp->offset < 0
                       ? (uint64_t)-sp->offset
                       : 0;
        run_execute(&machine, &step);
    }
    return 0;
}

uint64_t code_stub_slot(const struct code *code, uint64_t address)
{
    struct instruction step = {.next = address};

    for (int i = 0; i < LONGEST_STUB && code_decode(code, step.next, &step); i++)
        if (step.flow > FLOW_PADDING || step.effect != EFFECT_CLOBBER)
            return step.flow == FLOW_JUMP ? step.slot : 0;
    return 0;
}
