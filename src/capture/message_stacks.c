#include "capture/message_stacks.h"

#include "capture/gpu.h"
#include "capture/stacks.h"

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

static int64_t unwind_message(struct capture *capture, struct process *process,
                              const struct stack_message *message, const void *tail,
                              size_t tail_size)
{
    const size_t chain_count =
        message->head.type == MESSAGE_CPU ? MIN(message->cpu.chain_count, tail_size / 8) : 0;
    const size_t size = chain_count ? (tail_size / 8 - chain_count) * 8 : tail_size;
    const struct stack_copy copy = {message->stack_address, tail, size,
                                    (const uint64_t *)tail + size / 8, chain_count};
    struct registers registers;
    size_t skip = 0;

    memcpy(registers.value, message->registers, sizeof registers.value);
    registers.known = message->known_registers;

    const struct unwound *unwound = stacks_unwind(capture->stacks, process, &registers, &copy);

    while (skip < unwound->count &&
           is_hidden(capture, process, message->head.type, unwound->addresses[skip]))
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

int64_t message_stack(struct capture *capture, struct thread *thread,
                      const struct stack_message *message, const void *tail)
{
    const struct stack_change *change = &message->shadow;
    struct process *process = thread->process;

    if (!change->sequence || message->head.type == MESSAGE_CPU)
        return unwind_message(capture, process, message, tail, message->head.tail);
    if (!thread->shadow) {
        thread->shadow = xmalloc(sizeof *thread->shadow);
        memset(thread->shadow, 0, offsetof(struct stack_shadow, bytes));
    }

    struct stack_shadow *shadow = thread->shadow;
    const struct stack_origin origin = {message->registers[REGISTER_PC],
                                        message->registers[REGISTER_FP], message->stack_address,
                                        address_space_version(process->space)};

    if (!apply_change(shadow, change, tail, message->head.tail))
        return stacks_add_name(capture->stacks, 0, FRAME_LOST);
    if (message->head.tail || memcmp(&origin, &shadow->origin, sizeof origin) != 0) {
        shadow->stack =
            unwind_message(capture, process, message,
                           shadow->bytes + MESSAGE_MAX_STACK - change->depth, change->depth);
        shadow->origin = origin;
    }
    return shadow->stack;
}
