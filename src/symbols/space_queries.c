/* The answers to the unwinder's questions: each is passed to the module at that address, in the
 * module's own addresses. */
#include "symbols/space_private.h"

#include "base/file.h"
#include "symbols/elf/locate.h"
#include "symbols/module_rules.h"
#include "unwind/walk.h"

static struct rule ask_rule(const struct unwind_source *source, uint64_t address)
{
    const struct region *region = region_at(source, address);

    if (region && !region->module) {
        recognise_copy(space_of(source), *region, address);
        region = region_at(source, address);
    }

    struct rule rule = {RULE_UNMAPPED};

    if (region && region->module)
        return module_rule(region->module, address - region->bias);
    if (region) {
        const struct module *jit = jit_module(space_of(source));

        jit->runtime->rule(jit->code, address, &rule);
    }
    return rule;
}

static int ask_step(struct walk *walk, uint64_t address, const struct rule *rule)
{
    const struct module *module = region_at(walk->source, address)->module;

    return (module ? module : space_of(walk->source)->jit)->runtime->step(walk, rule);
}

static struct rule ask_infer(const struct unwind_source *source, uint64_t pc)
{
    const struct region *region = region_at(source, pc);

    if (!region)
        return (struct rule){RULE_NONE};
    return region->module ? module_infer(region->module, pc - region->bias)
                          : generated_code_infer(space_of(source), pc);
}

static bool ask_follows_call(const struct unwind_source *source, uint64_t address, uint64_t *target)
{
    const struct region *region = region_at(source, address - 1);
    uint64_t callee = 0;
    const bool follows =
        region &&
        (region->module ? module_follows_call(region->module, address - region->bias, &callee)
                        : generated_code_follows_call(space_of(source), address));

    if (target)
        *target = callee ? callee + region->bias : 0;
    return follows;
}

static enum call_verdict ask_calls(const struct unwind_source *source, uint64_t address,
                                   uint64_t callee)
{
    const struct region *from = region_at(source, address - 1), *to = region_at(source, callee);

    if (!from || !to)
        return VERDICT_NO;
    if (!from->module || !to->module)
        return VERDICT_MAYBE;
    return module_calls(from->module, address - from->bias, to->module, callee - to->bias);
}

static enum call_verdict ask_leads_to(const struct unwind_source *source, uint64_t entry,
                                      uint64_t callee)
{
    const struct region *from = region_at(source, entry), *to = region_at(source, callee);

    return from && to && from->module && to->module
               ? module_leads_to(from->module, entry - from->bias, to->module, callee - to->bias)
               : VERDICT_NO;
}

static struct distance ask_frame_size(const struct unwind_source *source, uint64_t pc,
                                      uint64_t address)
{
    const struct region *region = region_at(source, address);

    return region && region->module
               ? module_frame_size(region->module, pc - region->bias, address - region->bias)
               : (struct distance){0, DISTANCE_UNBOUNDED};
}

static bool ask_read(const struct unwind_source *source, uint64_t address, void *into, size_t size)
{
    return process_read(space_of(source)->pid, address, into, size);
}

static bool ask_next_exit(const struct unwind_source *source, uint64_t entry,
                          struct function_exit *exit)
{
    const struct region *region = region_at(source, entry);
    uint64_t slot;

    if (!region || !region->module)
        return false;
    exit->next -= region->bias;
    if (!module_next_exit(region->module, entry - region->bias, exit, &slot))
        return false;
    exit->next += region->bias;
    exit->target += exit->target ? region->bias : 0;
    if (slot)
        ask_read(source, slot + region->bias, &exit->target, sizeof exit->target);
    return true;
}

static bool ask_share_module(const struct unwind_source *source, uint64_t address, uint64_t other)
{
    const struct region *first = region_at(source, address), *second = region_at(source, other);

    return first && second && first->module == second->module;
}

static uint64_t ask_frame_at_jump(const struct unwind_source *source, uint64_t entry, uint64_t pc)
{
    const struct region *region = region_at(source, entry);

    return region && region->module
               ? module_frame_at_jump(region->module, entry - region->bias, pc - region->bias)
               : 0;
}

const struct source_queries space_queries = {
    ask_rule,       ask_step,      ask_infer, ask_follows_call, ask_calls,        ask_leads_to,
    ask_frame_size, ask_next_exit, ask_read,  ask_share_module, ask_frame_at_jump};

char *address_space_explain_cut(struct address_space *space, const struct unwound *unwound)
{
    const uint64_t last = unwound->count ? unwound->frames[unwound->count - 1].position : 0;
    const struct region *region = region_at(&space->source, last);
    struct module *module = region ? region->module : NULL;
    const char *name = module ? path_last_part(module->identity.path) : "";

    if (unwound->end == UNWIND_TOO_DEEP)
        return xstrdup("at 1,024 frames");
    if (!region)
        return xstrdup("in code that was no longer mapped");
    if (!module)
        return xstrdup("in generated code that keeps no frame pointer");
    if (!module->image || module->damaged)
        return xasprintf("in %s, whose file could not be read", name);
    if (!module->image->is_native)
        return xstrdup("in 32-bit code, which Vigil does not unwind");

    const bool has_tables = module_rule(module, last - region->bias).kind != RULE_NONE;

    if (unwound->end == UNWIND_OUT_OF_BYTES &&
        (has_tables ||
         module_infer(module, last + (unwound->count > 1) - region->bias).kind != RULE_NONE))
        return xstrdup("where the sample's copy of the stack ends");
    if (!has_tables)
        return xasprintf("in code of %s that has no unwind tables", name);
    if (unwound->end == UNWIND_UNMAPPED)
        return xasprintf("in %s, where a return address led to no known code", name);
    return xasprintf("in %s, where the unwind tables need a register that was not known", name);
}
