/* Finds the frame pointer of a blocked thread, of which the kernel tells only the PC and SP.
 *
 * The function's instructions say how far above the SP its frame pointer lies. Where that is one
 * number, it is the answer. After alloca it is only a lower bound, and the space above it holds
 * return addresses left by earlier calls. A slot is then accepted only if
 *   - its return address follows a call that can lead to this function,
 *   - the walk from it reaches the outermost frame, with no call that contradicts its callee, and
 *   - for a call through a pointer, no later call of that walk could be this function's own.
 * The lowest such slot is taken. */
#include "unwind/walk.h"

/* A walk that gets this far before it fails is not dismissed as stale. */
enum { CONVINCING_FRAMES = 6 };

static enum unwind_end try_frame(const struct walk *walk, size_t frame, uint64_t fp,
                                 bool is_certain)
{
    struct walk trial = *walk;

    /* A later frame may need a search of its own; a share of the trials keeps the total bounded. */
    trial.trials = is_certain ? walk->trials : walk->trials / 4;
    trial.on_trial |= !is_certain;
    set_register(&trial.registers, REGISTER_FP, fp);
    walk->result->count = frame;
    return walk_frames(&trial);
}

static bool is_signal_frame(const struct walk *walk, uint64_t address)
{
    const struct rule *rule = rule_at(walk->source, address);

    return rule->kind == RULE_GENERAL && rule->general->signal_frame;
}

enum call_verdict judge_link(const struct walk *walk, size_t caller)
{
    const uint64_t from = walk->result->frames[caller].position,
                   to = walk->result->frames[caller - 1].position;

    if (is_signal_frame(walk, from) || is_signal_frame(walk, to) ||
        rule_at(walk->source, from - 1)->kind == RULE_PLANTED)
        return VERDICT_YES; /* There is no call. */
    return walk->source->ask->calls(walk->source, from + 1, to);
}

/* Judges the callers that a trial found for `frame`. NO means stale; MAYBE, that it is unknown. */
static enum call_verdict judge_callers(const struct walk *walk, size_t frame,
                                       enum call_verdict first_call)
{
    const struct unwind_source *source = walk->source;
    const struct stack_frame *frames = walk->result->frames;
    const size_t count = walk->result->count;
    enum call_verdict verdict = VERDICT_YES;

    for (size_t i = frame + 2; i < count; i++) {
        const enum call_verdict call = judge_link(walk, i);

        if (call == VERDICT_NO)
            return VERDICT_NO;
        if (call != VERDICT_YES && first_call == VERDICT_MAYBE && i + STARTUP_FRAMES < count &&
            source->ask->calls(source, frames[i].position + 1, frames[frame].position) >=
                VERDICT_MAYBE)
            verdict = VERDICT_MAYBE;
    }
    return verdict;
}

/* Whether the walk passes through another call of the same function. */
static bool is_recursive(const struct walk *walk, size_t frame)
{
    const struct unwound *result = walk->result;

    for (size_t i = frame + 2; i < result->count; i++)
        if (walk->source->ask->calls(walk->source, result->frames[i].position + 1,
                                     result->frames[frame].position) == VERDICT_YES)
            return true;
    return false;
}

enum unwind_end walk_without_frame_pointer(struct walk *walk)
{
    const struct unwind_source *source = walk->source;
    struct unwound *result = walk->result;
    const size_t frame = result->count - 1;
    const uint64_t callee = result->frames[frame].position, sp = walk->registers.value[REGISTER_SP];
    const struct distance size =
        source->ask->frame_size(source, walk->registers.value[REGISTER_PC], callee);
    enum unwind_end end = UNWIND_STUCK;
    enum call_verdict needed = VERDICT_MAYBE;
    uint64_t caller;

    for (uint64_t offset = size.least; offset <= size.most && walk->trials; offset += 8) {
        if (!stack_read(walk->stack, sp + offset + 8, &caller)) {
            if (needed != VERDICT_YES)
                end = missing(walk, sp + offset + 8);
            break;
        }
        if (size.least == size.most)
            return try_frame(walk, frame, sp + offset, true);

        const enum call_verdict call = source->ask->calls(source, caller, callee);

        if (call < needed)
            continue;
        walk->trials--;

        const enum unwind_end trial = try_frame(walk, frame, sp + offset, false);
        const enum call_verdict callers = judge_callers(walk, frame, call);
        const bool is_whole = trial == UNWIND_COMPLETE || trial == UNWIND_TOO_DEEP;

        if (callers == VERDICT_YES && is_whole)
            return trial;
        if (callers == VERDICT_NO || (!is_whole && result->count <= frame + CONVINCING_FRAMES))
            continue;
        /* It may be the true one. Only a direct call that its walk does not explain outweighs it.
         */
        end = trial == UNWIND_OUT_OF_BYTES ? trial : end;
        if (call == VERDICT_YES || is_recursive(walk, frame))
            break;
        needed = VERDICT_YES;
    }
    result->count = frame + 1;
    return end;
}

/* A stale chain of return addresses joins the live one at a call that went somewhere else. Only a
 * call through a pointer can hide that, so the first few must be direct. */
static enum call_verdict judge_native_callers(const struct walk *walk, size_t frame)
{
    enum { DIRECT_CALLS = 2 };
    enum call_verdict verdict = VERDICT_YES;

    for (size_t i = frame + 2; i < walk->result->count; i++) {
        const enum call_verdict call = judge_link(walk, i);

        if (call == VERDICT_NO)
            return VERDICT_NO;
        if (call != VERDICT_YES && i < frame + 2 + DIRECT_CALLS &&
            i + STARTUP_FRAMES < walk->result->count)
            verdict = VERDICT_MAYBE;
    }
    return verdict;
}

bool walk_from_generated_code(struct walk *walk, bool needs_dispatcher)
{
    enum { LARGEST_FRAME = 4096 };
    const size_t frame = walk->result->count - 1;
    const uint64_t sp = walk->registers.value[REGISTER_SP];
    enum call_verdict verdict = VERDICT_NO;
    uint64_t word, target;

    for (uint64_t at = sp; verdict == VERDICT_NO && at - sp < LARGEST_FRAME && walk->trials &&
                           stack_read(walk->stack, at, &word);
         at += sizeof word) {
        const uint64_t caller = unsigned_address(word);
        const enum rule_kind kind = rule_at(walk->source, caller - 1)->kind;

        if ((kind != RULE_PLAIN && kind != RULE_FRAME_POINTER) ||
            !walk->source->ask->follows_call(walk->source, caller, &target))
            continue;
        /* It may be a caller, which must not be left out. */
        needs_dispatcher |= kind == RULE_FRAME_POINTER;

        const bool is_dispatcher =
            target && at > sp &&
            walk->source->ask->frame_at_jump(walk->source, target,
                                             walk->registers.value[REGISTER_PC]) == at - sp;

        if (needs_dispatcher && !is_dispatcher)
            continue;

        struct walk trial = {
            walk->source,
            walk->stack,
            walk->result,
            {{[REGISTER_PC] = caller, [REGISTER_SP] = at + sizeof word}, PC_AND_SP},
            .trials = --walk->trials / 4,
            .on_trial = walk->on_trial || !is_dispatcher};

        if (walk_frames(&trial) == UNWIND_COMPLETE)
            verdict = is_dispatcher ? VERDICT_YES : judge_native_callers(walk, frame);
        if (verdict != VERDICT_YES)
            walk->result->count = frame + 1;
    }
    return verdict == VERDICT_YES;
}
