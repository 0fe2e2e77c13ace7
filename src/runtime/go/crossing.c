/* Leads back from a thread's system or signal stack to its goroutine, on processors with a link
 * register. There the kernel's list of callers ends where it would go to a lower address, and most
 * releases of Go drop the frame pointer as they change stacks.
 *
 * So the goroutine's frames are read from the process. Unless the thread is at rest they are newer
 * than the sample, and count only if they are whole and make the very call that was sampled. */
#include "runtime/go/process.h"

#include "arch/go.h"
#include "base/text/escape.h"
#include "unwind/walk.h"

#include <stdio.h>

enum { WINDOW = 16 << 10, NEAR_FRAME = 2048, FRAMES_AFTER_SIGNAL = 2, LONGEST_NAME = 128 };

struct crossing {
    struct go_process *go;
    const struct unwind_source *source;
    const struct stack_copy *copy;
    struct unwound *inner;
    size_t joint;               /* its last frame that rules gave; frame pointers may add more */
    struct rule rule;           /* of that frame */
    struct registers registers; /* of that frame, on the goroutine's stack */
    uint64_t key;
    char closure[LONGEST_NAME]; /* what runtime.systemstack has called, or "" */
};

static const struct stack_frame *below_joint(const struct crossing *crossing, size_t steps)
{
    return &crossing->inner->frames[crossing->joint - steps];
}

static const char *name_at(const struct crossing *crossing, uint64_t address)
{
    const char *name = module_go_function(crossing->go->module, address - crossing->go->bias);

    return name ? name : "";
}

static uint64_t word_now(const struct crossing *crossing, uint64_t address)
{
    uint64_t word;

    return crossing->source->ask->read(crossing->source, address, &word, sizeof word) ? word : 0;
}

static void resume_at(struct crossing *crossing, uint64_t sp)
{
    crossing->registers.value[REGISTER_SP] = sp;
    crossing->registers.known = PC_AND_SP;
}

static bool find_after_signal(struct crossing *crossing)
{
    crossing->key = below_joint(crossing, 0)->sp;
    for (size_t i = 1; i <= FRAMES_AFTER_SIGNAL && i <= crossing->joint; i++) {
        const struct rule *rule = rule_at(crossing->source, below_joint(crossing, i)->position);

        if (rule->kind == RULE_GENERAL && rule->general->signal_frame)
            return true;
    }
    return false;
}

/* The system stack holds the goroutine and its depth. */
static bool find_after_c(struct crossing *crossing)
{
    const uint64_t sp = below_joint(crossing, 0)->sp;
    uint64_t g, depth;

    if (!stack_read(crossing->copy, sp, &g) || !stack_read(crossing->copy, sp + 8, &depth) || !g)
        return false;
    crossing->key = hash_mix(hash_mix(g) ^ depth) ^ below_joint(crossing, 1)->position;
    resume_at(crossing, word_now(crossing, g + crossing->go->layout->stack + 8) - depth);
    return true;
}

static bool find_after_switch(struct crossing *crossing)
{
    const struct go_layout *layout = crossing->go->layout;
    const struct registers *leaf = &crossing->inner->leaf;
    const struct stack_frame *last = below_joint(crossing, 0);
    const uint64_t sp = crossing->registers.value[REGISTER_FP] + 8, low = crossing->copy->address;

    if (strcmp(name_at(crossing, last->position), "runtime.systemstack") == 0 && crossing->joint)
        snprintf(crossing->closure, sizeof crossing->closure, "%s",
                 name_at(crossing, below_joint(crossing, 1)->position));
    crossing->key = hash_text(crossing->closure);
    if (is_known(&crossing->registers, REGISTER_FP) && sp > NEAR_FRAME &&
        (sp < low || sp > last->sp + NEAR_FRAME)) {
        crossing->key ^= sp;
        resume_at(crossing, sp);
        return true;
    }
    if (!*crossing->closure || !is_known(leaf, go_convention.goroutine_register))
        return false;

    const uint64_t machine =
        word_now(crossing, leaf->value[go_convention.goroutine_register] + layout->machine);

    crossing->key ^= last->sp;
    resume_at(crossing,
              word_now(crossing, word_now(crossing, machine + layout->current) + layout->saved_sp));
    return true;
}

/* A closure is named after the function that holds it, and asmcgocall's argument is the C function.
 */
static bool makes_sampled_call(const struct crossing *crossing, const struct unwound *outer)
{
    const struct unwind_source *source = crossing->source;
    const char *caller = name_at(crossing, outer->frames[1].position);

    if (crossing->rule.kind == (enum rule_kind)GO_TO_C) {
        const uint64_t function = word_now(crossing, outer->frames[1].sp + 8);

        return source->ask->leads_to(source, function, below_joint(crossing, 1)->position) !=
               VERDICT_NO;
    }
    return !*crossing->closure || (text_starts_with(crossing->closure, caller) &&
                                   crossing->closure[strlen(caller)] == '.');
}

/* Up to Go 1.20 a stack that grows keeps frame pointers to its old place, and the list ends there.
 */
static void pass_listed_frames(struct crossing *crossing)
{
    const struct unwound *inner = crossing->inner;

    for (size_t i = crossing->joint; i + 1 < inner->count; i++) {
        const struct rule *rule = rule_at(crossing->source, inner->frames[i].position);

        resume_at(crossing, crossing->registers.value[REGISTER_SP] + (uint64_t)rule->cfa_offset);
        crossing->key = crossing->registers.value[REGISTER_SP];
    }
    crossing->registers.value[REGISTER_PC] = inner->frames[inner->count - 1].position;
}

static void add_goroutine_frames(const struct crossing *crossing)
{
    struct unwound outer, *inner = crossing->inner;
    const bool is_call_proved = crossing->copy->at_rest || crossing->joint + 1 < inner->count;
    const uint64_t sp = crossing->registers.value[REGISTER_SP];
    uint8_t bytes[WINDOW];
    const ssize_t got = process_read_memory(go_live_thread(crossing->go), sp, bytes, sizeof bytes);

    if (got <= 0)
        return;
    unwind(crossing->source, &crossing->registers, &(struct stack_copy){sp, bytes, (size_t)got},
           &outer);
    if (outer.count < 2 || inner->count + outer.count - 1 > UNWIND_MAX_FRAMES ||
        !go_hangs_together(crossing->go, &outer) ||
        !(is_call_proved || makes_sampled_call(crossing, &outer)))
        return;
    for (size_t i = 1; i < outer.count; i++)
        inner->frames[inner->count++] = outer.frames[i];
    inner->end = UNWIND_COMPLETE;
}

uint64_t go_cross_stacks(struct go_process *go, const struct stack_copy *copy,
                         struct unwound *inner)
{
    if (CALL_PUSHES > 0 || !inner->count || !go_has_started(go) || !go->layout->has_goroutines)
        return 0;

    const struct unwind_source *source = address_space_rules(go->process->space);
    struct crossing crossing = {go, source, copy, inner, .registers = inner->leaf};
    struct unwound by_copy;

    if (rule_at(source, inner->frames[inner->count - 1].position)->kind < RULE_CHAINED)
        return 0;
    by_copy.leaf = inner->leaf;
    unwind_registers(source, &crossing.registers,
                     &(struct stack_copy){copy->address, copy->bytes, copy->size}, &by_copy);
    while (crossing.registers.value[REGISTER_PC] - below_joint(&crossing, 0)->position > 1 ||
           crossing.registers.value[REGISTER_SP] != below_joint(&crossing, 0)->sp)
        if (++crossing.joint == inner->count)
            return 0;
    crossing.rule = *rule_at(source, below_joint(&crossing, 0)->position);

    const int kind = (int)crossing.rule.kind;

    if (!(kind == GO_SWITCH ? find_after_switch(&crossing)
          : kind == GO_TO_C ? crossing.joint && find_after_c(&crossing)
                            : find_after_signal(&crossing)))
        return 0;
    pass_listed_frames(&crossing);
    add_goroutine_frames(&crossing);
    return hash_mix(crossing.key) ^ crossing.registers.value[REGISTER_PC];
}
