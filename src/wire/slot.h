/* What one thread has allocated, and what the slots of a process say of its heap.
 *
 * The recorder knows each sampled block exactly, so the slots measure only the others. They do it
 * in room, which is what the allocator says that a block takes, since free is told no size. */
#ifndef VIGIL_WIRE_SLOT_H
#define VIGIL_WIRE_SLOT_H

#include <stdatomic.h>
#include <stdint.h>

/* A slot stays with its process, whose threads use it in turn. Its bytes and objects carry on from
 * one process to the next, so their sum over all slots is exact even after one has died. */
struct thread_slot {
    uint64_t countdown; /* bytes until the next sample */
    uint64_t bytes_at_zero, objects;
    uint64_t departed; /* of `objects`: sampled, or freed by this thread */
    /* The room gained less the room freed is `high` less `below_high`, in wrapping arithmetic. */
    uint64_t high, below_high, objects_at_high;
    uint8_t is_open;         /* 1 if free may take its fast path */
    uint8_t is_of_glibc;     /* its allocator */
    _Atomic uint8_t is_held; /* See leaving_message. */
    _Atomic uint32_t image;  /* of its owner, or 0 */

    uint64_t bytes_at_least;               /* for a reader that meets the countdown being drawn */
    uint64_t bytes_before, objects_before; /* the process took it */
    /* The process's latest report, and this slot's room, when `high` last started afresh. */
    uint64_t report, room_at_report;
    /* An alignment instead would keep dlopen from loading the agent, which has a thread-local one.
     */
    uint64_t padding[3];
};

_Static_assert(sizeof(struct thread_slot) % 64 == 0, "slots must not share cache lines");

/* Past this many bytes that were allocated unseen, the slots say nothing of the live heap. */
#define HEAP_UNMEASURED (UINT64_C(64) << 20)

struct heap_level {
    uint64_t report;             /* counts up in each image */
    uint64_t objects, bytes;     /* all that were allocated */
    uint64_t live_objects, room; /* of those that are no samples; signed */
    /* Since the last report one thread's room rose by `rise`, and then fell by the others. */
    uint64_t rise, fall, fallen_objects;
};

/* The countdown counts them, which spares malloc an instruction. */
static inline uint64_t slot_bytes(const volatile struct thread_slot *slot)
{
    const uint64_t at_zero = __atomic_load_n(&slot->bytes_at_zero, __ATOMIC_ACQUIRE);
    const uint64_t bytes = at_zero - __atomic_load_n(&slot->countdown, __ATOMIC_ACQUIRE);
    const uint64_t least = slot->bytes_at_least;

    return (int64_t)(bytes - least) > 0 ? bytes : least;
}

static inline uint64_t slot_room(const volatile struct thread_slot *slot)
{
    const uint64_t high = slot->high; /* first, so that a race errs on the low side */

    return high - slot->below_high;
}

static inline uint64_t slot_live_objects(const volatile struct thread_slot *slot)
{
    return slot->objects - slot->departed;
}

static inline void level_add_slot(struct heap_level *level, const volatile struct thread_slot *slot)
{
    level->objects += slot->objects - slot->objects_before;
    level->bytes += slot_bytes(slot) - slot->bytes_before;
    level->live_objects += slot_live_objects(slot);
    level->room += slot_room(slot);
}

static inline void level_set_high(struct heap_level *level, const volatile struct thread_slot *slot)
{
    level->rise = slot->high - slot->room_at_report;
    level->fall = slot->below_high;
    level->fallen_objects = slot->objects_at_high - slot_live_objects(slot);
}

#endif
