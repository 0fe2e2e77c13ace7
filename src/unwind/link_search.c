/* Finds the caller of a blocked function that has no frame, where the return address is in a
 * register and the kernel does not tell it.
 *
 * That caller has saved its own return address. The call before that address names the caller, and
 * among the caller's own calls is one that leads here, made with a frame of just that size. If it
 * was called through a pointer it stays unknown, and its frame pointer leads on. */
#include "unwind/walk.h"

enum { LARGEST_FRAME = 64 << 10, MOST_JUMPS = 3, MOST_EXITS = 4096 };

struct search {
    struct walk *walk;
    size_t frame;  /* of the blocked function */
    uint64_t cfa;  /* its caller's SP */
    uint64_t slot; /* where that caller's return address would be */
    unsigned budget;
};

static struct rule usable_rule(const struct unwind_source *source, uint64_t address, uint64_t pc)
{
    const struct rule rule = *rule_at(source, address);

    return rule.kind == RULE_NONE ? source->ask->infer(source, pc) : rule;
}

static bool has_slots(const struct rule *rule)
{
    return rule->kind == RULE_PLAIN || rule->kind == RULE_INFERRED || rule->kind == RULE_CLONE ||
           rule->kind >= RULE_CHAINED;
}

static bool fits_frame(const struct search *search, uint64_t site)
{
    const struct rule rule = usable_rule(search->walk->source, site - 1, site);

    return has_slots(&rule) &&
           (rule.cfa_register != REGISTER_SP ||
            search->cfa + (uint64_t)(rule.cfa_offset + return_offset(rule.saved)) == search->slot);
}

/* The return address of the likeliest call in the function at `entry`, or 0. */
static uint64_t find_site(struct search *search, uint64_t entry, int jumps)
{
    const struct unwind_source *source = search->walk->source;
    const uint64_t callee = search->walk->result->frames[search->frame].position;
    struct function_exit exit = {entry};
    uint64_t likeliest = 0;

    while (search->budget && search->budget-- && source->ask->next_exit(source, entry, &exit)) {
        const enum call_verdict verdict =
            exit.is_call ? source->ask->calls(source, exit.next, callee) : VERDICT_NO;

        if (!exit.is_call && exit.target && !likeliest && jumps < MOST_JUMPS)
            likeliest = find_site(search, exit.target, jumps + 1);
        if (verdict < VERDICT_MAYBE || !fits_frame(search, exit.next))
            continue;
        if (verdict == VERDICT_YES)
            return exit.next;
        likeliest = likeliest ? likeliest : exit.next;
    }
    return likeliest;
}

static bool try_site(const struct search *search, uint64_t site, uint64_t outer,
                     enum unwind_end *end)
{
    struct walk trial = *search->walk;
    struct unwound *result = trial.result;

    set_register(&trial.registers, REGISTER_RETURN, site);
    result->count = search->frame;
    *end = walk_frames(&trial);
    return result->count > search->frame + 2 &&
           result->frames[search->frame + 2].position == outer - 1;
}

static bool try_unknown(const struct search *search, uint64_t outer, enum unwind_end *end)
{
    struct walk trial = *search->walk;
    struct unwound *result = trial.result;
    const struct rule rule = usable_rule(trial.source, outer - 1, outer);
    uint64_t fp, sp = search->slot + 8;

    if (!stack_read(trial.stack, search->slot - 8, &fp) || result->count == UNWIND_MAX_FRAMES)
        return false;
    /* A frame pointer points at where its function saved the one before. */
    if (has_slots(&rule) && rule.cfa_register == REGISTER_SP)
        sp = fp - (uint64_t)((int64_t)rule.saved[PRESERVED_FP] * 8 + rule.cfa_offset);
    if (sp - search->slot > LARGEST_FRAME)
        return false;
    trial.registers =
        (struct registers){{[REGISTER_FP] = fp, [REGISTER_SP] = sp, [REGISTER_PC] = outer},
                           PC_AND_SP | REGISTER_BIT(REGISTER_FP)};
    trial.interrupted = false;
    trial.on_trial = true;
    result->frames[result->count++] =
        (struct stack_frame){.position = UNKNOWN_CALLER, .sp = search->cfa};
    *end = walk_frames(&trial);
    for (size_t i = search->frame + 3; i < result->count; i++)
        if (judge_link(&trial, i) == VERDICT_NO)
            return false;
    return *end == UNWIND_COMPLETE || *end == UNWIND_OUT_OF_BYTES;
}

int walk_without_return_address(struct walk *walk)
{
    const size_t frame = walk->result->count - 1;
    const uint64_t pc = walk->registers.value[REGISTER_PC];
    const struct rule rule = usable_rule(walk->source, pc, pc);
    const uint64_t cfa = walk->registers.value[REGISTER_SP] + (uint64_t)rule.cfa_offset;
    struct search search = {walk, frame, cfa, cfa, MOST_EXITS};
    enum unwind_end end;
    uint64_t outer, entry;

    if (!has_slots(&rule) || return_offset(rule.saved))
        return STEP_DONE;
    for (; search.slot - cfa < LARGEST_FRAME && walk->trials; search.slot += sizeof outer) {
        if (!stack_read(walk->stack, search.slot, &outer))
            return UNWIND_OUT_OF_BYTES;
        outer = unsigned_address(outer);
        if (!walk->source->ask->follows_call(walk->source, outer, &entry))
            continue;

        const uint64_t site = entry ? find_site(&search, entry, 0) : 0;

        walk->trials -= site || !entry;
        if (entry ? site && try_site(&search, site, outer, &end)
                  : try_unknown(&search, outer, &end))
            return end;
        walk->result->count = frame + 1;
    }
    return UNWIND_STUCK;
}
