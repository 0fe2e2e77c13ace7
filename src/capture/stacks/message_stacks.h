/* The stack in a message from an agent. */
#ifndef VIGIL_CAPTURE_STACKS_MESSAGE_STACKS_H
#define VIGIL_CAPTURE_STACKS_MESSAGE_STACKS_H

#include "capture/tasks/tree.h"
#include "wire/messages.h"

/* `message` is a private copy, and `tail` has as many bytes as it says. Returns the stack's id. */
int64_t message_stack(struct capture *capture, struct thread *thread,
                      const struct stack_message *message, const void *tail);
int64_t exact_block_stack(struct capture *capture, struct thread *thread,
                          const struct exact_block_message *message, const void *tail);

#endif
