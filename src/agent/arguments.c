/* Sends the command line of a new program, which may be gone before the recorder can read it. */
#include "agent/agent.h"

#include <string.h>

void arguments_send(void)
{
    /* The kernel puts their count first. */
    const uintptr_t *start = (const uintptr_t *)agent.stack_start;
    char *const *arguments = start ? (char *const *)(start + 1) : NULL;
    struct outgoing outgoing;
    size_t size = 0;

    for (size_t i = 0; arguments && arguments[i] && size < MESSAGE_MAX_ARGUMENTS; i++)
        size += strnlen(arguments[i], MESSAGE_MAX_ARGUMENTS) + 1;
    size = size < MESSAGE_MAX_ARGUMENTS ? size : MESSAGE_MAX_ARGUMENTS;

    struct message *message =
        size ? message_begin(MESSAGE_ARGUMENTS, sizeof *message, size, DROP_IF_FULL, &outgoing)
             : NULL;

    if (!message)
        return;
    for (char *at = (char *)(message + 1), *end = at + size; at < end; arguments++)
        at = mempcpy(at, *arguments, strnlen(*arguments, (size_t)(end - at) - 1) + 1);
    message_finish(&outgoing);
}
