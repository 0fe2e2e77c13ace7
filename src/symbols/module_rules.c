#include "symbols/module_rules.h"

#include "symbols/cfi.h"
#include "symbols/module_private.h"

struct module_rules {
    Elf *elf;
    Dwarf_CFI *eh_frame;
    struct map rules;
    struct arena arena;
};

void module_rules_free(struct module_rules *state)
{
    if (!state)
        return;
    dwarf_cfi_end(state->eh_frame);
    elf_end(state->elf);
    map_free(&state->rules);
    arena_free(&state->arena);
    free(state);
}

struct rule module_rule(struct module *module, uint64_t address)
{
    struct module_rules *state = module->rules;
    struct rule *rule = state ? map_get_pointer(&state->rules, address) : NULL;
    unsigned guard;

    if (rule)
        return *rule;
    if (!module->image || !module->image->is_native || !module_enter(module, &guard))
        return (struct rule){RULE_NONE};
    if (!state) {
        state = module->rules = NEW(struct module_rules);
        state->elf = elf_memory((char *)module->image->file.data, module->image->file.size);
        state->eh_frame = dwarf_getcfi_elf(state->elf);
    }
    rule = arena_alloc(&state->arena, sizeof *rule);
    if (!cfi_rule(state->eh_frame, address, &state->arena, rule))
        *rule = (struct rule){RULE_NONE};
    module_leave(module, guard);
    map_put_pointer(&state->rules, address, rule);
    return *rule;
}

bool module_follows_call(struct module *module, uint64_t address, uint64_t *target)
{
    (void)module, (void)address, (void)target;
    return false;
}

enum verdict module_calls(struct module *caller, uint64_t address, struct module *module,
                          uint64_t callee)
{
    (void)caller, (void)address, (void)module, (void)callee;
    return VERDICT_NO;
}

struct distance module_frame_size(struct module *module, uint64_t address)
{
    (void)module, (void)address;
    return (struct distance){0, DISTANCE_UNBOUNDED};
}
