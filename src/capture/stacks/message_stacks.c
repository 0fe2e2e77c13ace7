#include "capture/stacks/message_stacks.h"

#include "capture/accounts/gpu.h"
#include "capture/stacks/stacks.h"

/* The recorder's side of src/agent/stack_shadow.c. Only the pages in use are ever touched. */
struct stack_shadow {
    uint32_t sequence, valid;
    /* What the last stack was unwound from, beside its bytes. */
    struct stack_origin {
        uint64_t pc, fp, address, version;
    } origin;
    int64_t stack;
    uint8_t bytes[MESSAGE_MAX_STACK];
};

/* A block or a launch belongs to whoever called Vigil. CPU time in the agent is shown as it is. */
static bool is_hidden(struct capture *capture, struct process *process, uint32_t type,
                      uint64_t address)
{
    if (type == MESSAGE_GPU_CALL)
        return gpu_hides(capture->gpu, process, address);
    return type != MESSAGE_CPU && address >= process->agent_start && address < process->agent_end;
}

static int64_t unwind_message(struct capture *capture, struct thread *thread,
                              const struct stack_message *message, const void *tail,
                              size_t tail_size)
{
    const size_t chain_count =
        message->head.type == MESSAGE_CPU ? MIN(message->cpu.chain_count, tail_size / 8) : 0;
    const size_t size = chain_count ? (tail_size / 8 - chain_count) * 8 : tail_size;
    const size_t inner_size = size - MIN(message->outer_size, size);
    const struct stack_copy outer = {message->outer_address, (const uint8_t *)tail + inner_size,
                                     size - inner_size};
    const struct stack_copy copy = {message->stack_address,
                                    tail,
                                    inner_size,
                                    (const uint64_t *)tail + size / 8,
                                    chain_count,
                                    .may_extend = !message->shadow.sequence,
                                    .outer = outer.size ? &outer : NULL};
    struct process *process = thread->process;
    struct registers registers;
    size_t skip = 0;

    memcpy(registers.value, message->registers, sizeof registers.value);
    registers.known = message->known_registers | PC_AND_SP;

    const struct unwound *unwound = runtimes_merge(
        capture, thread, message->head.type == MESSAGE_CPU ? MOMENT_OF_TIMER : MOMENT_OF_CALL,
        stacks_unwind(capture->stacks, process, &registers, &copy));

    while (skip < unwound->count &&
           is_hidden(capture, process, message->head.type, unwound->frames[skip].position))
        skip++;
    return stacks_add(capture->stacks, process, unwound, skip);
}

static bool apply_change(struct stack_shadow *shadow, const struct stack_change *change,
                         const void *bytes, uint32_t size)
{
    if (change->sequence != shadow->sequence + 1)
        shadow->valid = 0;
    shadow->sequence = change->sequence;
    if (change->depth > MESSAGE_MAX_STACK || change->offset > change->depth ||
        size > change->depth - change->offset ||
        (change->depth > shadow->valid &&
         (change->offset || change->depth - size > shadow->valid))) {
        shadow->valid = 0;
        shadow->origin = (struct stack_origin){0};
        return false;
    }
    memcpy(shadow->bytes + MESSAGE_MAX_STACK - change->depth + change->offset, bytes, size);
    shadow->valid = MAX(shadow->valid, change->depth);
    return true;
}

/* Returns the thread's shadow with the change applied, or NULL if the change does not fit. Its
 * `stack` is 0 unless the last one still holds. */
static struct stack_shadow *update_shadow(struct thread *thread, const struct stack_change *change,
                                          const struct stack_origin *origin, const void *tail,
                                          uint32_t size)
{
    if (!thread->shadow) {
        thread->shadow = xmalloc(sizeof *thread->shadow);
        memset(thread->shadow, 0, offsetof(struct stack_shadow, bytes));
    }

    struct stack_shadow *shadow = thread->shadow;

    if (!apply_change(shadow, change, tail, size))
        return NULL;
    if (size || memcmp(origin, &shadow->origin, sizeof *origin) != 0)
        shadow->stack = 0;
    shadow->origin = *origin;
    return shadow;
}

static int64_t unwind_shadow(struct capture *capture, struct thread *thread,
                             const struct stack_message *message)
{
    const uint32_t depth = message->shadow.depth;
    const int64_t stack = unwind_message(capture, thread, message,
                                         thread->shadow->bytes + MESSAGE_MAX_STACK - depth, depth);

    /* An interpreter's frames change while the native ones stay the same. */
    thread->shadow->stack = runtimes_interpret(capture, thread->process) ? 0 : stack;
    return stack;
}

int64_t message_stack(struct capture *capture, struct thread *thread,
                      const struct stack_message *message, const void *tail)
{
    if (!message->shadow.sequence || message->head.type == MESSAGE_CPU)
        return unwind_message(capture, thread, message, tail, message->head.tail);

    const struct stack_origin origin = {message->registers[REGISTER_PC],
                                        message->registers[REGISTER_FP], message->stack_address,
                                        address_space_version(thread->process->space)};
    const struct stack_shadow *shadow =
        update_shadow(thread, &message->shadow, &origin, tail, message->head.tail);

    if (!shadow)
        return stacks_add_name(capture->stacks, 0, FRAME_LOST);
    return shadow->stack ? shadow->stack : unwind_shadow(capture, thread, message);
}

int64_t exact_block_stack(struct capture *capture, struct thread *thread,
                          const struct exact_block_message *message, const void *tail)
{
    const uint64_t agent = thread->process->agent_start, frame = message->frame;
    const struct stack_origin origin = {agent + (uint32_t)(message->low_pc - agent), frame, frame,
                                        address_space_version(thread->process->space)};
    const struct stack_shadow *shadow =
        update_shadow(thread, &message->shadow, &origin, tail, message->head.tail);

    if (!shadow)
        return stacks_add_name(capture->stacks, 0, FRAME_LOST);
    if (shadow->stack)
        return shadow->stack;
    return unwind_shadow(
        capture, thread,
        &(struct stack_message){
            .head = message->head,
            .registers = {[REGISTER_PC] = origin.pc, [REGISTER_SP] = frame, [REGISTER_FP] = frame},
            .stack_address = frame,
            .known_registers = REGISTER_BIT(REGISTER_FP),
            .shadow = message->shadow});
}
