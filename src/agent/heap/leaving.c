/* Under --leaks, an exiting process waits until the recorder has copied its memory. */
#include "agent/heap/heap.h"

#include <signal.h>

#define FIRST_PAUSE (100 * MICROSECOND)
#define LONGEST_PAUSE (5 * MILLISECOND)

/* The images in which a thread has begun and finished this. A later one must not end the process
 * meanwhile. */
static _Atomic uint32_t begun, finished;

static bool goes_on_waiting(const struct link *link, int64_t began)
{
    const int64_t waited = clock_now() - began;

    pause_for(waited / 8 < LONGEST_PAUSE ? FIRST_PAUSE + waited / 8 : LONGEST_PAUSE);
    return session_is_alive(link->header) && began >= 0 && waited < LONGEST_HOLD + SECOND;
}

__attribute__((noinline)) static void wait_for_copy(const struct link *link,
                                                    struct thread_slot *slot, bool is_in_exit)
{
    const int64_t began = clock_now();
    struct machine_state state;
    struct outgoing outgoing;
    struct leaving_message *message =
        message_begin(MESSAGE_LEAVING, sizeof *message, 0, WAIT_IF_FULL, &outgoing);

    if (!message)
        return;
    machine_state_here(&state);
    message->pc = state.registers[PC_INDEX];
    message->frame = state.registers[SP_INDEX];
    message->descriptor = machine_thread_descriptor(agent.capabilities);
    message->exit_function = is_in_exit ? allocator.exit_function : 0;
    slot->is_held = true;
    message_finish(&outgoing);
    session_ring_doorbell(link->header);
    while (slot->is_held && goes_on_waiting(link, began))
        continue;
}

void heap_offer_scan(bool is_in_exit)
{
    const int64_t began = clock_now();
    const struct link *link = agent_link();
    const uint64_t all = ~UINT64_C(0);
    uint64_t mask;

    /* The caller's registers may hold its only pointers. This puts them on the stack. */
    __builtin_unwind_init();

    struct thread_slot *slot = link && link->wants_scan ? heap_shared_slot(link) : NULL;

    if (!slot || SYSTEM_CALL(MASK, SIG_BLOCK, &all, &mask, sizeof mask) != 0)
        return;
    if (atomic_exchange(&begun, *agent.image) != *agent.image) {
        wait_for_copy(link, slot, is_in_exit);
        finished = begun;
    }
    while (finished != begun && goes_on_waiting(link, began))
        continue;
    SYSTEM_CALL(MASK, SIG_SETMASK, &mask, NULL, sizeof mask);
}
