/* Copies the calling thread's stack into a message, without ever touching unmapped memory. */
#ifndef VIGIL_AGENT_STACK_H
#define VIGIL_AGENT_STACK_H

#include "agent/agent.h"
#include "arch/own_thread.h"

/* A message that holds the registers and the stack, for the caller to fill in and finish. */
struct stack_message *stack_message_begin(enum message_type type, const struct machine_state *state,
                                          enum patience patience, struct outgoing *outgoing);
void stack_message_finish(const struct stack_message *message, const struct outgoing *outgoing);
/* `state` is from machine_state_here. False if the block must go with a whole stack instead. */
bool stack_send_exact_block(const struct machine_state *state, const void *address, size_t size);
/* What a message would take of the thread's own stack; 0 on any other. */
size_t stack_own_size(void);
/* False unless all of it is there. The first is also true if a sandbox forbids finding out. */
bool memory_is_readable(const void *start, size_t size);
bool memory_read(void *to, uintptr_t from, size_t size);

struct shadowed {
    void *message; /* as from message_begin, with the changed span as its tail */
    struct stack_change change;
};

/* stack_shadow.c. False if there is no shadow to use. With a message, the shadow is taken until
 * stack_shadow_end. */
bool stack_shadow_begin(enum message_type type, size_t size, const uint8_t *stack, size_t depth,
                        struct shadowed *shadowed, struct outgoing *outgoing);
void stack_shadow_end(void);
void stack_shadow_release(void);

/* Sends a block or a mapping with the caller's stack. */
__attribute__((always_inline)) static inline void stack_send_block(enum message_type type,
                                                                   const void *address, size_t size,
                                                                   uint64_t rate, uint64_t room)
{
    struct machine_state state;
    struct outgoing outgoing;

    machine_state_here(&state);
    if (type == MESSAGE_ALLOCATE && rate == 1 && stack_send_exact_block(&state, address, size))
        return;

    struct stack_message *message = stack_message_begin(type, &state, WAIT_IF_FULL, &outgoing);

    if (!message)
        return;
    message->block.address = (uintptr_t)address;
    message->block.size = size;
    message->block.rate = rate;
    message->block.room = room;
    stack_message_finish(message, &outgoing);
}

#endif
