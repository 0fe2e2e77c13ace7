/* vigil_phase and vigil_label. */
#include "agent/agent.h"
#include "agent/heap/heap.h"

#include <string.h>
#include <vigil.h>

static size_t name_size(const char *name)
{
    return name ? strnlen(name, MESSAGE_MAX_NAME) : 0;
}

__attribute__((noinline)) static void send_phase(const char *name)
{
    const size_t size = name_size(name);
    struct outgoing outgoing;
    KEEP_ERRNO();

    heap_report(true);

    struct phase_message *message =
        message_begin(MESSAGE_PHASE, sizeof *message, size, WAIT_IF_FULL, &outgoing);

    if (!message)
        return;
    message->totals = shared_allocation_totals(outgoing.link->header);
    memcpy(message + 1, name ? name : "", size);
    message_finish(&outgoing);
}

EXPORT void vigil_phase(const char *name)
{
    if (agent_link())
        send_phase(name);
}

__attribute__((noinline)) static void send_label(const char *key, const char *value)
{
    const size_t key_size = name_size(key), value_size = name_size(value);
    struct outgoing outgoing;
    KEEP_ERRNO();
    struct label_message *message = message_begin(MESSAGE_LABEL, sizeof *message,
                                                  key_size + value_size, WAIT_IF_FULL, &outgoing);

    if (!message)
        return;
    message->key_size = (uint32_t)key_size;
    memcpy(mempcpy(message + 1, key, key_size), value ? value : "", value_size);
    message_finish(&outgoing);
}

EXPORT void vigil_label(const char *key, const char *value)
{
    if (agent_link() && key && *key)
        send_label(key, value);
}
