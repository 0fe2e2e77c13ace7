/* A thread's own stack is copied directly, once its pages have been proved readable. Any other (a
 * coroutine's, an alternate stack) has no known end, so the kernel does the copying and stops at
 * the first hole. */
#include "agent/stack.h"

#include "agent/python/python.h"

#include <pthread.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

enum { PAGE = SMALLEST_PAGE, FOREIGN_STACK_COPY = 64 << 10, FARTHEST_OWN_STACK = 8 << 20 };
enum { LONGEST_CHAIN = 256, FAR_END = 64 << 10 };

struct span {
    uintptr_t from;
    size_t size;
    bool is_readable;
};

/* The kernel reads the set before it looks at the invalid `how`. Sandboxes allow this call. */
static bool is_readable(uintptr_t page)
{
    return SYSTEM_CALL(MASK, -1, page, NULL, sizeof(uint64_t)) == -EINVAL;
}

bool memory_is_readable(const void *start, size_t size)
{
    const uintptr_t first = (uintptr_t)start & -(uintptr_t)PAGE;

    for (uintptr_t page = first; page < (uintptr_t)start + size; page += PAGE)
        if (!page || (calls_are_allowed(CALL_BIT(MASK)) && !is_readable(page)))
            return false;
    return true;
}

/* libc puts a thread's descriptor above its stack, except for the first thread's. */
static uintptr_t find_stack_top(void)
{
    const uintptr_t descriptor = machine_thread_descriptor(agent.capabilities);

    return descriptor == agent.first_thread ? agent.stack_start : descriptor;
}

static bool prove_own_stack(uintptr_t from)
{
    struct agent_thread *thread = &this_thread;
    const uintptr_t lowest = from & ~(uintptr_t)(PAGE - 1);

    if (!thread->stack_proved)
        thread->stack_proved = thread->stack_top & ~(uintptr_t)(PAGE - 1);
    if (lowest < thread->stack_floor)
        return false;
    for (uintptr_t page = lowest; page < thread->stack_proved; page += PAGE)
        if (!is_readable(page)) {
            thread->stack_floor = page + PAGE;
            return false;
        }
    if (lowest < thread->stack_proved)
        thread->stack_proved = lowest;
    return true;
}

static size_t read_by_kernel(void *to, uintptr_t from, size_t size)
{
    const struct iovec local = {to, size}, remote = {(void *)from, size};
    const long copied = SYSTEM_CALL(READ_MEMORY, this_thread.tid, &local, 1, &remote, 1);

    return copied > 0 ? (size_t)copied : 0;
}

static size_t copy_by_kernel(void *to, uintptr_t from, size_t size)
{
    const size_t copied = read_by_kernel(to, from, size);

    if (copied)
        return copied;

    /* A sandbox refuses the call. The page in use is safe, at least. */
    const size_t rest = from >= PAGE && is_readable(from) ? PAGE - from % PAGE : 0;
    const size_t safe = rest < size ? rest : size;

    memcpy(to, (void *)from, safe);
    return safe;
}

bool memory_read(void *to, uintptr_t from, size_t size)
{
    return copy_by_kernel(to, from, size) == size;
}

/* Go does some of a goroutine's work on other stacks, and only frame pointers lead back. C code may
 * have left anything in that register, so the kernel reads what the copy lacks. */
__attribute__((noinline)) static void add_chain(struct stack_message *message)
{
    const size_t copied = message->head.tail & ~(size_t)7;
    uint8_t *const copy = (uint8_t *)(message + 1), *const chain = copy + copied;
    uint64_t frame[2] = {message->registers[FP_INDEX]};
    uint64_t window[128];
    uintptr_t window_start = 0;
    size_t count = 0, window_size = 0;

    for (; frame[0] && count < LONGEST_CHAIN; count++) {
        const uintptr_t at = frame[0];

        if (at - message->stack_address < copied &&
            at - message->stack_address + sizeof frame <= copied) {
            memcpy(frame, copy + (at - message->stack_address), sizeof frame);
        } else {
            if (at < window_start || at - window_start >= window_size ||
                at - window_start + sizeof frame > window_size)
                window_size = read_by_kernel(window, window_start = at, sizeof window);
            if (window_size < sizeof frame)
                break;
            memcpy(frame, (uint8_t *)window + (at - window_start), sizeof frame);
        }
        memcpy(chain + 8 * count, &frame[1], 8);
    }
    message->cpu.chain_count = count;
    message->head.tail = (uint32_t)(copied + 8 * count);
}

static void add_registers(struct stack_message *message, const struct machine_state *state,
                          uintptr_t from)
{
    memcpy(message->registers, state->registers, sizeof message->registers);
    message->known_registers = (uint32_t)state->known;
    message->stack_address = from;
    message->outer_size = 0;
}

static bool is_on_own_stack(uintptr_t from)
{
    if (!this_thread.stack_top)
        this_thread.stack_top = find_stack_top();
    return this_thread.stack_top - from <= MESSAGE_MAX_STACK && prove_own_stack(from);
}

static bool may_be_deep_in_own_stack(uintptr_t from)
{
    return this_thread.stack_top - from <= FARTHEST_OWN_STACK && from >= this_thread.stack_floor;
}

size_t stack_own_size(void)
{
    const uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    const size_t size = may_be_deep_in_own_stack(here) ? this_thread.stack_top - here : 0;

    return size < MESSAGE_MAX_STACK ? size : MESSAGE_MAX_STACK;
}

static struct span span_from(uintptr_t from, size_t room)
{
    const bool is_own = is_on_own_stack(from);
    const size_t size = is_own                           ? this_thread.stack_top - from
                        : may_be_deep_in_own_stack(from) ? MESSAGE_MAX_STACK
                                                         : FOREIGN_STACK_COPY;

    return (struct span){from, size < room ? size : room, is_own};
}

/* The kernel's frame for the first signal is the highest context that describes this stack. */
static const ucontext_t *first_context(const stack_t *stack, uintptr_t from)
{
    const uintptr_t top = (uintptr_t)stack->ss_sp + stack->ss_size;

    for (uintptr_t at = (top - offsetof(ucontext_t, uc_sigmask)) & -sizeof at;
         at >= from && top - at < FAR_END; at -= sizeof at) {
        const ucontext_t *context = (const ucontext_t *)at;

        if (context->uc_stack.ss_sp == stack->ss_sp && context->uc_stack.ss_size == stack->ss_size)
            return context;
    }
    return NULL;
}

/* Where a stack does not lie in one piece that fits, shortens `inner` and gives a second piece. */
static struct span find_outer_span(struct span *inner)
{
    stack_t alternate = {0};

    SYSTEM_CALL(SIGNAL_STACK, NULL, &alternate);

    const size_t offset = inner->from - (uintptr_t)alternate.ss_sp;
    const ucontext_t *context =
        offset < alternate.ss_size ? first_context(&alternate, inner->from) : NULL;

    if (context) {
        const size_t used = alternate.ss_size - offset;
        struct machine_state interrupted;

        machine_state_at_signal(context, &interrupted);
        *inner = (struct span){inner->from, used < FAR_END ? used : FAR_END, true};
        return span_from(interrupted.registers[SP_INDEX], MESSAGE_MAX_STACK - inner->size);
    }
    if (!may_be_deep_in_own_stack(inner->from))
        return (struct span){0};
    inner->size = MESSAGE_MAX_STACK - FAR_END;
    return span_from(this_thread.stack_top - FAR_END, FAR_END);
}

static size_t copy_span(uint8_t *to, struct span span)
{
    if (!span.is_readable)
        return span.size ? copy_by_kernel(to, span.from, span.size) : 0;
    memcpy(to, (void *)span.from, span.size);
    return span.size;
}

static struct stack_message *begin_whole(enum message_type type, const struct machine_state *state,
                                         uintptr_t from, enum patience patience,
                                         struct outgoing *outgoing)
{
    struct span inner = span_from(from, MESSAGE_MAX_STACK);
    const struct span outer =
        inner.is_readable || agent.has_go_runtime ? (struct span){0} : find_outer_span(&inner);
    const size_t chain_room = type == MESSAGE_CPU && agent.has_go_runtime ? 8 * LONGEST_CHAIN : 0;
    struct stack_message *message = message_begin(
        type, sizeof *message, inner.size + outer.size + chain_room, patience, outgoing);

    if (!message)
        return NULL;
    add_registers(message, state, from);
    message->shadow.sequence = 0;

    const size_t inner_size = copy_span((uint8_t *)(message + 1), inner);

    message->outer_address = outer.from;
    message->outer_size = copy_span((uint8_t *)(message + 1) + inner_size, outer);
    message->head.tail = (uint32_t)(inner_size + message->outer_size);
    if (chain_room)
        add_chain(message);
    else if (type == MESSAGE_CPU)
        message->cpu.chain_count = 0;
    return message;
}

struct stack_message *stack_message_begin(enum message_type type, const struct machine_state *state,
                                          enum patience patience, struct outgoing *outgoing)
{
    const uintptr_t sp = state->registers[SP_INDEX];
    const size_t below = type != MESSAGE_CPU ? 0 : sp % PAGE < RED_ZONE ? sp % PAGE : RED_ZONE;
    const uintptr_t from = sp - below;
    struct shadowed shadowed;

    python_send_frames(sp, type == MESSAGE_CPU, patience);
    if (type != MESSAGE_GPU_CALL || !is_on_own_stack(from) ||
        !stack_shadow_begin(type, sizeof(struct stack_message), (const uint8_t *)from,
                            this_thread.stack_top - from, &shadowed, outgoing))
        return begin_whole(type, state, from, patience, outgoing);

    struct stack_message *message = shadowed.message;

    if (message) {
        add_registers(message, state, from);
        message->shadow = shadowed.change;
    }
    return message;
}

bool stack_send_exact_block(const struct machine_state *state, const void *address, size_t size)
{
    const uintptr_t frame = state->registers[SP_INDEX];
    struct shadowed shadowed;
    struct outgoing outgoing;

    python_send_frames(frame, false, WAIT_IF_FULL);
    if (!is_on_own_stack(frame) ||
        !stack_shadow_begin(MESSAGE_EXACT_BLOCK, sizeof(struct exact_block_message),
                            (const uint8_t *)frame, this_thread.stack_top - frame, &shadowed,
                            &outgoing))
        return false;

    struct exact_block_message *message = shadowed.message;

    if (message) {
        message->address = (uintptr_t)address;
        message->size = size;
        message->frame = frame;
        message->low_pc = (uint32_t)state->registers[PC_INDEX];
        message->shadow = shadowed.change;
        message_finish(&outgoing);
        stack_shadow_end();
    }
    return true;
}

void stack_message_finish(const struct stack_message *message, const struct outgoing *outgoing)
{
    const bool has_shadow = message->shadow.sequence;

    message_finish(outgoing);
    if (has_shadow)
        stack_shadow_end();
}
