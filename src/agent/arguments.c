/* Sends the command line of a new program, which may be gone before the recorder can read it. */
#include "agent/agent.h"

#include <string.h>

/* A loader that is run by name writes a new count among them. */
static size_t size_of(const char *argument, size_t most)
{
    return (uintptr_t)argument > agent.stack_start ? strnlen(argument, most - 1) + 1 : 0;
}

void arguments_send(void)
{
    /* The kernel puts their count first. */
    const uintptr_t *start = (const uintptr_t *)agent.stack_start;
    char *const *arguments = start ? (char *const *)(start + 1) : NULL;
    struct outgoing outgoing;
    size_t size = 0;

    for (size_t i = 0; arguments && arguments[i] && size < MESSAGE_MAX_ARGUMENTS; i++)
        size += size_of(arguments[i], MESSAGE_MAX_ARGUMENTS - size);

    struct message *message =
        size ? message_begin(MESSAGE_ARGUMENTS, sizeof *message, size, DROP_IF_FULL, &outgoing)
             : NULL;

    if (!message)
        return;
    for (char *at = (char *)(message + 1), *end = at + size; at < end && *arguments; arguments++)
        at = mempcpy(at, *arguments, size_of(*arguments, (size_t)(end - at)));
    message_finish(&outgoing);
}
