/* What a module's instructions say about calls and frames, for the search for a frame pointer.
 *
 * A call leads to a function if it targets it, or targets one that jumps to it: a tail call, a
 * .cold part or a PLT stub. A call or a tail call through a pointer may lead anywhere. */
#include "symbols/rules_private.h"

enum { MAX_JUMPS = 4, MAX_FUNCTIONS = 64, MAX_FUNCTION_SIZE = 1 << 20, MAX_REMEMBERED = 1 << 18 };

struct call {
    bool exists;
    uint64_t target, slot;
};

struct query {
    struct module *module;
    struct code function; /* the callee */
    unsigned budget;      /* of functions to read */
};

static struct call call_before(struct module *module, uint64_t address)
{
    static const struct call none;
    struct module_rules *state = module->rules;
    const struct call *known = state ? map_get_pointer(&state->calls, address) : NULL;
    struct instruction step;
    unsigned guard;

    if (known || !(state = rules_enter(module, &guard)))
        return known ? *known : none;

    const struct code code = rules_segment(module, address - 1);
    const struct call call = code_call_before(&code, address, &step)
                                 ? (struct call){true, step.target, step.slot}
                                 : none;

    module_leave(module, guard);
    if (state->calls.count < MAX_REMEMBERED)
        map_put_pointer(&state->calls, address, arena_copy(&state->arena, &call, sizeof call));
    return call;
}

bool module_follows_call(struct module *module, uint64_t address, uint64_t *target)
{
    const struct call call = call_before(module, address);

    *target = call.target;
    return call.exists;
}

static enum call_verdict leads_to(struct query *query, struct module *from, uint64_t entry,
                                  int jumps);

/* Another library may stand in for the name, or pass the call on, so this never says no. */
static enum call_verdict slot_leads_to(struct query *query, struct module *from, uint64_t slot,
                                       int jumps)
{
    uint64_t resolver;
    const char *name = slot ? image_import(from->image, slot, &resolver) : NULL;

    if (!name)
        return VERDICT_MAYBE;

    const uint64_t entry = image_export(query->module->image, name);
    const enum call_verdict verdict =
        entry ? leads_to(query, query->module, entry, jumps + 1) : VERDICT_NO;

    return MAX(verdict, VERDICT_UNLIKELY);
}

/* The jump of a switch is made with the frame in place; a tail call, without. */
static bool may_be_tail_call(struct module *module, uint64_t address)
{
    const struct rule rule = module_rule(module, address);

    return rule.kind != RULE_PLAIN ||
           (rule.cfa_register == REGISTER_SP && rule.cfa_offset == CALL_PUSHES);
}

static enum call_verdict leads_to(struct query *query, struct module *from, uint64_t entry,
                                  int jumps)
{
    if (from == query->module && entry - query->function.address < query->function.size)
        return VERDICT_YES;
    if (jumps > MAX_JUMPS || !query->budget)
        return VERDICT_UNLIKELY;
    query->budget--;

    const struct code segment = rules_segment(from, entry);
    const uint64_t slot = code_stub_slot(&segment, entry);

    if (slot)
        return slot_leads_to(query, from, slot, jumps);

    const struct code function = rules_function(from, entry);
    enum call_verdict verdict = VERDICT_NO, way;
    struct instruction step;

    if (!function.size || function.size > MAX_FUNCTION_SIZE)
        return VERDICT_MAYBE;
    /* A jump into the middle of a function is a .cold part's way back. */
    if (jumps > 1 && entry != function.address && !may_be_tail_call(from, entry))
        return VERDICT_NO;
    for (uint64_t at = function.address;
         verdict != VERDICT_YES && code_decode(&function, at, &step); at = step.next) {
        if ((step.flow != FLOW_JUMP && step.flow != FLOW_BRANCH) ||
            step.target - function.address < function.size)
            continue;
        if (step.target)
            way = leads_to(query, from, step.target, jumps + 1);
        else
            way = may_be_tail_call(from, at) ? slot_leads_to(query, from, step.slot, jumps)
                                             : VERDICT_NO;
        verdict = MAX(verdict, way);
    }
    return verdict;
}

static enum call_verdict judge(struct module *from, struct call call, struct module *module,
                               uint64_t callee)
{
    const uint64_t question[] = {call.target, call.slot, module->identity.index, callee};
    const uint64_t key = hash_bytes(question, sizeof question);
    const uint64_t known = from->rules ? map_get(&from->rules->verdicts, key) : 0;
    enum call_verdict verdict = VERDICT_MAYBE;
    unsigned guard, callee_guard;

    if (known)
        return (enum call_verdict)(known - 1);
    if (!rules_enter(from, &guard))
        return verdict;
    if (rules_enter(module, &callee_guard)) {
        struct query query = {module, rules_function(module, callee), MAX_FUNCTIONS};

        if (query.function.size)
            verdict = call.target ? leads_to(&query, from, call.target, 0)
                                  : slot_leads_to(&query, from, call.slot, 0);
        module_leave(module, callee_guard);
    }
    module_leave(from, guard);
    if (from->rules->verdicts.count < MAX_REMEMBERED)
        map_put(&from->rules->verdicts, key, verdict + 1U);
    return verdict;
}

enum call_verdict module_calls(struct module *caller, uint64_t address, struct module *module,
                               uint64_t callee)
{
    const struct call call = call_before(caller, address);

    return call.exists ? judge(caller, call, module, callee) : VERDICT_NO;
}

enum call_verdict module_leads_to(struct module *from, uint64_t entry, struct module *module,
                                  uint64_t callee)
{
    return judge(from, (struct call){true, entry}, module, callee);
}

static bool find_exit(struct module *module, uint64_t entry, struct function_exit *exit,
                      uint64_t *slot)
{
    enum { USUAL_FUNCTION = 1024 }; /* for one whose end is not known */
    struct code function = rules_function(module, entry);
    const struct code segment = rules_segment(module, entry);
    struct instruction step = {.next = exit->next};

    if ((*slot = code_stub_slot(&segment, entry))) {
        *exit = (struct function_exit){0};
        return step.next == entry;
    }
    if (!function.size) {
        const struct bytes bytes = image_at(module->image, entry);

        function = (struct code){entry, bytes.data, MIN(bytes.size, USUAL_FUNCTION)};
    }
    while (code_decode(&function, step.next, &step))
        if (step.flow == FLOW_CALL ||
            (step.flow == FLOW_JUMP && step.target - function.address >= function.size)) {
            *exit = (struct function_exit){step.next, step.target, step.flow == FLOW_CALL};
            return true;
        }
    return false;
}

bool module_next_exit(struct module *module, uint64_t entry, struct function_exit *exit,
                      uint64_t *slot)
{
    unsigned guard;

    if (!rules_enter(module, &guard))
        return false;

    const bool is_found = find_exit(module, entry, exit, slot);

    return module_leave(module, guard) && is_found;
}

/* Only a function that starts without a frame can be run from its start. */
static struct distance measure_frame(struct module *module, uint64_t pc, uint64_t address)
{
    const struct code function = rules_function(module, address);

    return function.size && may_be_tail_call(module, function.address)
               ? code_frame_size(&function, pc)
               : (struct distance){0, DISTANCE_UNBOUNDED};
}

struct distance module_frame_size(struct module *module, uint64_t pc, uint64_t address)
{
    struct module_rules *state = module->rules;
    const struct distance *known = state ? map_get_pointer(&state->frame_sizes, address) : NULL;
    struct distance size = {0, DISTANCE_UNBOUNDED};
    unsigned guard;

    if (known || !(state = rules_enter(module, &guard)))
        return known ? *known : size;
    size = measure_frame(module, pc, address);
    module_leave(module, guard);
    map_put_pointer(&state->frame_sizes, address, arena_copy(&state->arena, &size, sizeof size));
    return size;
}

uint64_t module_frame_at_jump(struct module *module, uint64_t entry, uint64_t pc)
{
    unsigned guard;

    if (!rules_enter(module, &guard))
        return 0;

    const struct code code = rules_segment(module, entry);
    const uint64_t size = code_frame_at_jump(&code, entry, pc);

    return module_leave(module, guard) ? size : 0;
}

uint64_t module_export(struct module *module, const char *name)
{
    unsigned guard;

    if (!module_enter(module, &guard))
        return 0;

    const uint64_t address = image_export(module->image, name);

    return module_leave(module, guard) ? address : 0;
}
