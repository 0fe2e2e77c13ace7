/* Runs code on symbols instead of numbers. Each register holds either `R + offset` or
 * `*(R + offset)`, for a register R as it was where the run began, or something unknown.
 *
 * Run from a PC to a return, the SP at the return gives the CFA, and the preserved registers show
 * where they were saved. Run from a function's entry to a PC, the SP shows how far it has moved. */
#include "unwind/code.h"

#include "base/array.h"
#include "base/map.h"

enum { MAX_STORES = 16, RETURN_BUDGET = 4096, ENTRY_BUDGET = 1 << 18, MAX_OFFSET = 1 << 28 };
enum { MAX_PENDING = 8192, LONGEST_STUB = 6, LONGEST_PROLOGUE = 64 };
enum { GENERATED_BUDGET = 1 << 14 };
enum { CALLER_BUDGET = 1 << 16 }; /* Few calls are ever in a stack, and what is found is kept. */
enum value_kind { VALUE_UNKNOWN, VALUE_SUM, VALUE_LOADED };

struct value {
    uint8_t kind, base;
    int32_t offset;
    uint32_t slack; /* The value may be lower by as much as this. */
};

struct machine {
    uint64_t pc;
    struct value registers[REGISTER_COUNT + 1]; /* The last takes what goes nowhere. */
    struct {
        struct value place, content;
    } stores[MAX_STORES];
    size_t store_count;
    struct value sp_at_call; /* at the first call on the way */
    unsigned since_call;
    bool has_strayed;   /* It went on past a jump. */
    bool has_just_left; /* The last instruction popped the frame pointer. */
};

typedef ARRAY(struct machine) machine_list;

static struct machine machine_at(uint64_t pc)
{
    struct machine machine = {.pc = pc};

    for (unsigned number = 0; number < REGISTER_PC; number++)
        machine.registers[number] = (struct value){VALUE_SUM, (uint8_t)number};
    return machine;
}

static bool same(struct value a, struct value b)
{
    return a.kind == b.kind && a.base == b.base && a.offset == b.offset && a.slack == b.slack;
}

static bool is_exact(struct value value)
{
    return value.kind == VALUE_SUM && !value.slack;
}

static struct value plus(struct value value, int64_t amount)
{
    if (amount && (value.kind != VALUE_SUM || llabs(value.offset + amount) > MAX_OFFSET))
        return (struct value){0};
    value.offset += (int32_t)amount;
    return value;
}

static const struct value *stored_at(const struct machine *machine, struct value place)
{
    for (size_t i = machine->store_count; i-- > 0;)
        if (same(machine->stores[i].place, place))
            return &machine->stores[i].content;
    return NULL;
}

static struct value load(const struct machine *machine, struct value place)
{
    const struct value *stored = stored_at(machine, place);

    if (!is_exact(place) || (!stored && machine->store_count == MAX_STORES))
        return (struct value){0};
    return stored ? *stored : (struct value){VALUE_LOADED, place.base, place.offset};
}

static void store(struct machine *machine, struct value place, struct value content)
{
    struct value *old = (struct value *)stored_at(machine, place);

    if (old) {
        *old = content;
    } else if (is_exact(place) && machine->store_count < MAX_STORES) {
        machine->stores[machine->store_count].place = place;
        machine->stores[machine->store_count++].content = content;
    }
}

static void pop(struct machine *machine, uint8_t to)
{
    const struct value content = load(machine, machine->registers[REGISTER_SP]);

    machine->registers[REGISTER_SP] = plus(machine->registers[REGISTER_SP], 8);
    machine->registers[to] = content;
}

/* Only the saving of a preserved register matters. */
static void save(struct machine *machine, struct value place, uint8_t number)
{
    const struct value value =
        number < REGISTER_PC ? machine->registers[number] : (struct value){0};

    if (is_exact(value) && !value.offset && (uint64_t)PRESERVED_MASK >> value.base & 1)
        store(machine, place, value);
}

static void execute(struct machine *machine, const struct instruction *step)
{
    struct value *registers = machine->registers, *sp = &registers[REGISTER_SP];
    const struct value from = step->from < REGISTER_PC ? registers[step->from] : (struct value){0};

    machine->pc = step->next;
    switch (step->effect) {
    case EFFECT_MOVE:
        registers[step->to] = plus(from, step->amount);
        break;
    case EFFECT_LOAD:
        if (step->writeback)
            registers[step->from] = plus(from, step->writeback);
        registers[step->to] = load(machine, plus(from, step->amount));
        if (step->is_pair)
            registers[step->second] = load(machine, plus(from, step->amount + 8));
        break;
    case EFFECT_STORE:
        save(machine, plus(registers[step->to], step->amount), step->from);
        if (step->is_pair)
            save(machine, plus(registers[step->to], step->amount + 8), step->second);
        registers[step->to] = plus(registers[step->to], step->writeback);
        break;
    case EFFECT_PUSH:
        *sp = plus(*sp, -8);
        store(machine, *sp, from);
        break;
    case EFFECT_LEAVE:
        *sp = registers[REGISTER_FP];
        pop(machine, REGISTER_FP);
        break;
    case EFFECT_POP:
        pop(machine, step->to);
        break;
    case EFFECT_ALIGN:
        sp->slack = (uint32_t)MIN(sp->slack + step->amount - 1, (int64_t)DISTANCE_UNBOUNDED);
        break;
    case EFFECT_ALLOCATE:
        sp->slack = DISTANCE_UNBOUNDED;
        break;
    case EFFECT_CLOBBER:
        for (unsigned number = 0; number < REGISTER_PC; number++)
            if (step->written >> number & 1)
                registers[number] = (struct value){0};
    }
}

static void fork_at(machine_list *pending, const struct machine *machine, uint64_t pc)
{
    if (pending->count < MAX_PENDING) {
        ARRAY_PUSH(*pending, *machine);
        pending->items[pending->count - 1].pc = pc;
    }
}

static saved_slot slot_of(int64_t from_cfa)
{
    const saved_slot slot = (saved_slot)(from_cfa / 8);

    return from_cfa < 0 && (int64_t)slot * 8 == from_cfa ? slot : SAVED_LOST;
}

static bool finds_caller(const struct rule *rule)
{
    return return_offset(rule->saved) <= 0;
}

/* `extra` is how much lies on the stack above the return address. */
static bool rule_at_return(const struct machine *machine, int extra, struct rule *rule)
{
    const struct value sp = plus(machine->registers[REGISTER_SP], extra);

    if (!is_exact(sp) || stored_at(machine, sp))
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
        fork_at(later, &machine, machine.pc);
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
    struct machine machine = machine_at(pc);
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
            execute(&machine, &step);
            machine.since_call++;
            machine.has_just_left = step.effect == EFFECT_POP && step.to == REGISTER_FP;
            if (is_generated && step.flow == FLOW_JUMP)
                stray_past_jump(&past_jumps, machine);
            if (step.flow == FLOW_BRANCH) {
                fork_at(&pending, &machine, step.target);
            } else if (step.flow == FLOW_JUMP && step.target) {
                machine.pc = step.target;
            } else if (step.flow == FLOW_CALL) {
                if (machine.sp_at_call.kind == VALUE_UNKNOWN) {
                    machine.sp_at_call = machine.registers[REGISTER_SP];
                    machine.since_call = 0;
                }
                fork_at(&after_calls, &machine, machine.pc);
                break;
            } else if (step.is_switch) { /* One of its cases follows. */
                fork_at(&after_calls, &machine, machine.pc);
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

    fork_at(&survey->pending, start, pc);
    while (survey->pending.count) {
        struct machine machine = survey->pending.items[--survey->pending.count];

        while (survey->steps++ < ENTRY_BUDGET && visit(survey, &machine)) {
            if (machine.pc == survey->goal)
                survey->at_goal = machine;
            if (!code_decode(survey->function, machine.pc, &step))
                break;
            execute(&machine, &step);

            const bool has_frame = machine.registers[REGISTER_SP].offset < 0;

            if (has_frame && ((step.flow == FLOW_JUMP && !step.target) ||
                              (step.flow == FLOW_CALL && !survey->in_body.pc)))
                survey->in_body = machine;
            if (step.flow == FLOW_BRANCH)
                fork_at(&survey->pending, &machine, step.target);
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
    struct machine body = machine_at(function->address);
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

static bool is_on_stack(struct value value)
{
    return value.kind == VALUE_SUM && value.base == REGISTER_SP;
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

uint64_t code_frame_at_jump(const struct code *code, uint64_t entry, uint64_t pc)
{
    struct machine machine = machine_at(entry);
    const struct value *sp = &machine.registers[REGISTER_SP];
    struct instruction step;

    for (int i = 0; i < LONGEST_PROLOGUE && code_decode(code, machine.pc, &step); i++) {
        if (machine.pc == pc || step.flow > FLOW_PADDING)
            return (machine.pc == pc || (step.flow == FLOW_JUMP && !step.target)) &&
                           is_exact(*sp) && is_on_stack(*sp) && sp->offset < 0
                       ? (uint64_t)-sp->offset
                       : 0;
        execute(&machine, &step);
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
