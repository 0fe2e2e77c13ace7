#include "capture/leaks/thread_roots.h"

#include "arch/detour.h"
#include "symbols/module_rules.h"

enum { BELOW_SP = 128, CHUNK_HEADER = 16, LONGEST_EXIT = 64 };

void roots_add_stopped(struct roots *roots, struct capture *capture, struct process *process,
                       const struct still_thread *thread)
{
    const struct registers *registers = &thread->state.registers;
    struct buffer vectors = {0};

    /* Within the allocator, a block may be known by its chunk alone. */
    for (size_t i = 0; i < REGISTER_COUNT; i++) {
        ARRAY_PUSH(roots->registers, registers->value[i]);
        ARRAY_PUSH(roots->registers, registers->value[i] + CHUNK_HEADER);
    }
    machine_read_vectors(thread->tid, &vectors);
    for (uint64_t at = 0, word; at + sizeof word <= vectors.size; at += sizeof word) {
        memcpy(&word, vectors.bytes + at, sizeof word);
        ARRAY_PUSH(roots->registers, word);
    }
    buffer_free(&vectors);

    const struct thread_roots found = {
        registers->value[REGISTER_SP] - BELOW_SP, machine_descriptor_of(&thread->state),
        is_on_own_stack(process, unwind_still(capture, process, thread->tid, registers))};

    ARRAY_PUSH(roots->threads, found);
}

/* The frames of exit and of the agent lie where the program's own have been, and have gaps that
 * still hold its old pointers. This is the first frame beyond them. */
static size_t first_frame_of_program(const struct process *process, const struct unwound *unwound,
                                     uint64_t exit_function)
{
    size_t first = 0;

    while (first < unwound->count && unwound->frames[first].position >= process->agent_start &&
           unwound->frames[first].position < process->agent_end)
        first++;
    for (size_t i = first; exit_function && i < unwound->count; i++)
        if (unwound->frames[i].position - exit_function < LONGEST_EXIT)
            return i + 1;
    return first;
}

/* Those frames have saved the program's registers. False if they cannot be had back. */
static bool add_saved_registers(struct roots *roots, struct process *process, pid_t tid,
                                const struct stack_frame *frames, size_t count)
{
    uint64_t places[REGISTER_COUNT] = {0}, address, value;
    saved_slot slots[REGISTER_COUNT];

    for (size_t i = 0; i < count; i++) {
        struct module *module = address_space_find(process->space, frames[i].position, &address);

        if (!module || !module_saved_slots(module, address, slots))
            return false;
        for (size_t number = 0; number < REGISTER_COUNT; number++)
            if (slots[number])
                places[number] = frames[i + 1].sp + (uint64_t)slots[number] * sizeof value;
    }
    for (size_t number = 0; number < REGISTER_COUNT; number++)
        if (places[number] && process_read_memory(tid, places[number], &value, sizeof value) > 0)
            ARRAY_PUSH(roots->registers, value);
    return true;
}

void roots_add_leaving(struct roots *roots, struct capture *capture, struct process *process,
                       pid_t tid, const struct leaving_message *message)
{
    const struct registers registers = {{[REGISTER_PC] = message->pc,
                                         [REGISTER_SP] = message->frame,
                                         [REGISTER_FP] = message->frame},
                                        PC_AND_SP | REGISTER_BIT(REGISTER_FP)};
    const struct unwound *unwound = unwind_still(capture, process, tid, &registers);
    struct thread_roots found = {message->frame, message->descriptor,
                                 is_on_own_stack(process, unwound)};
    const size_t first = found.is_on_own_stack
                             ? first_frame_of_program(process, unwound, message->exit_function)
                             : 0;

    if (first && first < unwound->count &&
        add_saved_registers(roots, process, tid, unwound->frames, first))
        found.sp = unwound->frames[first].sp;
    ARRAY_PUSH(roots->threads, found);
}
