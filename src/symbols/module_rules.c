/* A rule comes from the first of: the bytes of well-known code, the module's runtime, .eh_frame,
 * .debug_frame. Where none has one, it is inferred from the instructions. */
#include "symbols/rules_private.h"

#include "symbols/dwarf/cfi.h"

enum { LONGEST_ENTRY_CODE = 128, LONGEST_CLONE_TAIL = 16, RESOLVER_SLOT = 16 };

void module_rules_free(struct module_rules *state)
{
    if (!state)
        return;
    dwarf_cfi_end(state->eh_frame);
    elf_end(state->elf);
    debug_data_close(&state->debug_frame);
    debug_file_free(&state->separate);
    ARRAY_FREE(state->extents);
    symbol_table_free(&state->symbols);
    map_free(&state->rules);
    map_free(&state->inferred);
    map_free(&state->calls);
    map_free(&state->frame_sizes);
    map_free(&state->verdicts);
    arena_free(&state->arena);
    free(state);
}

struct module_rules *rules_enter(struct module *module, unsigned *guard)
{
    if (!module->image || !module->image->is_native || !module_enter(module, guard))
        return NULL;
    if (!module->rules) {
        struct module_rules *state = module->rules = NEW(struct module_rules);

        state->elf = elf_memory((char *)module->image->file.data, module->image->file.size);
        state->eh_frame = dwarf_getcfi_elf(state->elf);
    }
    return module->rules;
}

struct code rules_segment(const struct module *module, uint64_t address)
{
    ARRAY_EACH (segment, module->image->segments) {
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz) {
            const struct bytes bytes = image_at(module->image, segment->p_vaddr);

            return (struct code){segment->p_vaddr, bytes.data, bytes.size};
        }
    }
    return (struct code){0};
}

static Dwarf_CFI *debug_frame(struct module *module)
{
    struct module_rules *state = module->rules;

    if (!state->has_debug_frame &&
        !debug_data_open(&state->debug_frame, module->image, DEBUG_FOR_FRAMES)) {
        state->separate = debug_file_find(module, false);
        debug_data_open(&state->debug_frame, state->separate.image, DEBUG_FOR_FRAMES);
    }
    state->has_debug_frame = true;
    return dwarf_getcfi(state->debug_frame.dwarf);
}

static const range_list *extents_of(struct module *module)
{
    struct module_rules *state = module->rules;
    const struct section *table = image_section(module->image, ".eh_frame");

    if (state->has_extents)
        return &state->extents;
    if (table)
        cfi_add_extents(module->image, table->bytes, table->address, &state->extents);
    if (debug_frame(module))
        cfi_add_extents(module->image, state->debug_frame.sections[SECTION_FRAME], 0,
                        &state->extents);
    ranges_sort(&state->extents);
    state->has_extents = true;
    return &state->extents;
}

/* A .cold part is no function: it is entered with its parent's frame. */
static const struct address_range *symbol_extent(struct module *module, uint64_t address)
{
    struct module_rules *state = module->rules;

    if (!state->has_symbols) {
        symbol_table_add(&state->symbols, module->image);
        if (state->separate.image)
            symbol_table_add(&state->symbols, state->separate.image);
        ranges_sort(&state->symbols.ranges);
    }
    state->has_symbols = true;

    const struct address_range *range = ranges_find(&state->symbols.ranges, address);

    return range && !strstr(state->symbols.symbols.items[range->value].name, ".cold") ? range
                                                                                      : NULL;
}

struct code rules_function(struct module *module, uint64_t address)
{
    const struct address_range *range = ranges_find(extents_of(module), address);

    if (!range && !(range = symbol_extent(module, address)))
        return (struct code){0};

    const struct bytes bytes = image_at(module->image, range->start);

    return (struct code){range->start, bytes.data, MIN(bytes.size, range->end - range->start)};
}

/* The loader's _start has no table, or one that does not say that it has no caller. A library's
 * entry may be any function, but then that returns. */
static bool is_entry_code(struct module *module, uint64_t address)
{
    const uint64_t entry = module->image->entry;
    const struct bytes bytes = image_at(module->image, entry);
    const struct code segment = rules_segment(module, entry);
    const struct code code = {entry, bytes.data, MIN(bytes.size, LONGEST_ENTRY_CODE)};
    struct instruction call;
    struct rule rule;

    if (!entry || address - entry >= code.size || code_rule_by_return(&code, entry, 0, &rule))
        return false;
    return code_runs_to(&code, address) ||
           (code_call_before(&segment, address + 1, &call) && code_runs_to(&code, address + 1));
}

static struct rule find_rule(struct module *module, uint64_t address)
{
    struct module_rules *state = module->rules;
    const struct code code = rules_segment(module, address);
    struct rule rule;

    if (code_known_rule(&code, address, &rule) ||
        (module->runtime && module->runtime->rule &&
         module->runtime->rule(module->code, address, &rule)))
        return rule;
    if (!cfi_rule(state->eh_frame, address, &state->arena, &rule) &&
        !cfi_rule(debug_frame(module), address, &state->arena, &rule))
        return (struct rule){is_entry_code(module, address) ? RULE_OUTERMOST : RULE_NONE};
    if (rule.kind == RULE_PLAIN && is_entry_code(module, address) &&
        rules_function(module, address).address == module->image->entry)
        return (struct rule){RULE_OUTERMOST};
    return rule;
}

bool module_saved_slots(struct module *module, uint64_t address, saved_slot slots[REGISTER_COUNT])
{
    unsigned guard;

    if (!rules_enter(module, &guard))
        return false;

    const bool is_found = cfi_saved_slots(module->rules->eh_frame, address, slots);

    return module_leave(module, guard) && is_found;
}

/* After the system call in clone, a branch leads the new thread to code that is outermost. */
static bool starts_threads(struct module *module, const struct code *code, uint64_t pc)
{
    struct instruction step = {.next = pc};

    while (step.next - pc < LONGEST_CLONE_TAIL && code_decode(code, step.next, &step) &&
           step.flow <= FLOW_BRANCH)
        if (step.flow == FLOW_BRANCH && find_rule(module, step.target).kind == RULE_OUTERMOST)
            return true;
    return false;
}

static struct rule infer_rule(struct module *module, uint64_t pc)
{
    const struct code code = rules_segment(module, pc);
    const uint64_t table = image_dynamic(module->image, DT_PLTGOT);
    struct rule rule;

    if (code_rule_by_return(&code, pc, table ? table + RESOLVER_SLOT : 0, &rule)) {
        if (starts_threads(module, &code, pc))
            rule.kind = RULE_CLONE;
        return rule;
    }

    /* A call that never returns may be the last instruction of its function. */
    struct instruction call;
    const struct rule for_assembly = rule;
    const struct code function = rules_function(module, pc - code_call_before(&code, pc, &call));

    if (function.size ? code_rule_by_entry(&function, pc, true, &rule)
                      : code_rule_by_search(&code, pc, &rule))
        return rule;
    return for_assembly;
}

static struct rule remember(struct module *module, bool inferred, uint64_t address)
{
    struct module_rules *state = module->rules;
    struct rule *rule =
        state ? map_get_pointer(inferred ? &state->inferred : &state->rules, address) : NULL;
    unsigned guard;

    if (rule)
        return *rule;
    if (!(state = rules_enter(module, &guard)))
        return (struct rule){RULE_NONE};
    rule = arena_alloc(&state->arena, sizeof *rule);
    *rule = inferred ? infer_rule(module, address) : find_rule(module, address);
    if (!module_leave(module, guard))
        *rule = (struct rule){RULE_NONE};
    map_put_pointer(inferred ? &state->inferred : &state->rules, address, rule);
    return *rule;
}

struct rule module_rule(struct module *module, uint64_t address)
{
    return remember(module, false, address);
}

struct rule module_infer(struct module *module, uint64_t pc)
{
    return remember(module, true, pc);
}
