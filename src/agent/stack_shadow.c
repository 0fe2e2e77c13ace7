/* A thread that sends its stack at every malloc or GPU launch mostly sends the same bytes. Both
 * sides keep a shadow of the last stack, aligned at its top, and only the span that differs is
 * sent. */
#include "agent/stack.h"

#include <string.h>
#include <unistd.h>

/* A whole stack now and then repairs the recorder's shadow, should a message have been lost. */
enum { STEP = 128, WHOLE_EVERY = 4096 };
enum { SEALED_SIZE = MESSAGE_MAX_STACK + SMALLEST_PAGE };

static __thread struct {
    uint8_t *top;
    size_t valid;
    uint32_t image, sequence;
    volatile bool is_busy; /* A signal handler may allocate. */
} shadow;

static bool has_shadow(void)
{
    if (!shadow.top && !this_thread.ended) {
        uint8_t *memory = memory_map(SEALED_SIZE);

        shadow.top = memory ? memory + MESSAGE_MAX_STACK : NULL;
        if (memory)
            seal_mapping(memory, SEALED_SIZE);
        thread_watch_end();
    }
    return shadow.top;
}

void stack_shadow_release(void)
{
    if (shadow.top)
        memory_unmap(shadow.top - MESSAGE_MAX_STACK, SEALED_SIZE);
    shadow.top = NULL;
    shadow.valid = 0;
}

/* Narrows [*first, *end) to what differs. Below `known` the shadow holds nothing. */
static void find_change(const uint8_t *stack, const uint8_t *old, size_t known, size_t *first,
                        size_t *end)
{
    if (known == 0 && memcmp(stack, old, *end) == 0) {
        *end = 0;
        return;
    }
    while (*end >= known + STEP && memcmp(stack + *end - STEP, old + *end - STEP, STEP) == 0)
        *end -= STEP;
    while (known == 0 && *first + STEP < *end && memcmp(stack + *first, old + *first, STEP) == 0)
        *first += STEP;
}

bool stack_shadow_begin(enum message_type type, size_t size, const uint8_t *stack, size_t depth,
                        struct shadowed *shadowed, struct outgoing *outgoing)
{
    const uint32_t image = atomic_load_explicit(agent.image, memory_order_relaxed);
    size_t first = 0, end = depth;

    /* In another pid namespace the recorder cannot always tell threads apart. */
    if (shadow.is_busy || !agent.in_recorder_namespace || !has_shadow())
        return false;
    shadow.is_busy = true;
    if (shadow.image != image || shadow.sequence == WHOLE_EVERY)
        shadow.valid = 0;
    shadow.image = image;
    shadow.sequence = shadow.valid ? shadow.sequence + 1 : 1;

    uint8_t *old = shadow.top - depth;

    find_change(stack, old, depth > shadow.valid ? depth - shadow.valid : 0, &first, &end);

    uint8_t *message = message_begin(type, size, end - first, WAIT_IF_FULL, outgoing);

    if (message && end > first)
        memcpy(message + size, memcpy(old + first, stack + first, end - first), end - first);
    *shadowed = (struct shadowed){message, {shadow.sequence, (uint32_t)depth, (uint32_t)first}};
    shadow.valid = !message ? 0 : depth > shadow.valid ? depth : shadow.valid;
    shadow.is_busy = message;
    return true;
}

void stack_shadow_end(void)
{
    shadow.is_busy = false;
}
