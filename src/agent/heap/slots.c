/* Which of the shared slots are this process's, and the reports that add them up. */
#include "agent/heap/heap.h"

#include <string.h>

enum { WORDS = SLOT_COUNT / 64, SLOTS_A_SAMPLE = 64, MOST_TRIES = 3 };

struct thread_slot heap_idle_slot;

/* For a thread that finds every shared slot taken. Its allocations are only sampled. */
static __thread struct thread_slot private_slot;

static _Atomic uint32_t words_used, slots_owned;
static _Atomic uint64_t last_report;
static _Atomic uint64_t owned[WORDS], resting[WORDS]; /* a bit for each slot */

static void raise_to(_Atomic uint32_t *limit, uint32_t wanted)
{
    uint32_t now = atomic_load(limit);

    while (now < wanted && !atomic_compare_exchange_weak(limit, &now, wanted))
        continue;
}

static struct thread_slot *take_resting(struct shared_header *header, uint32_t image)
{
    for (uint32_t word = 0; word < words_used; word++)
        for (uint64_t bits; (bits = atomic_load(&resting[word]));) {
            const uint64_t bit = bits & -bits;
            struct thread_slot *slot = shared_slots(header) + word * 64 + __builtin_ctzll(bit);

            if ((atomic_fetch_and(&resting[word], ~bit) & bit) && slot->image == image)
                return slot;
        }
    return NULL;
}

static struct thread_slot *take_new(struct shared_header *header, uint32_t image)
{
    for (uint32_t word = 0; word < WORDS; word++)
        for (uint64_t bits; (bits = ~atomic_load(&header->slots_taken[word]));) {
            const uint64_t bit = bits & -bits;
            const uint32_t index = word * 64 + (uint32_t)__builtin_ctzll(bit);
            struct thread_slot *slot = shared_slots(header) + index;

            if (atomic_fetch_or(&header->slots_taken[word], bit) & bit)
                continue;
            slot->bytes_before = slot_bytes(slot);
            slot->objects_before = slot->departed = slot->objects;
            slot->high = slot->below_high = slot->report = 0;
            atomic_store(&slot->image, image);
            raise_to(&header->slots_reached, index + 1);
            raise_to(&words_used, word + 1);
            atomic_fetch_or(&owned[word], bit);
            slots_owned++;
            return slot;
        }
    return NULL;
}

static void let_rest(struct shared_header *header, const struct thread_slot *slot)
{
    const size_t index = (size_t)(slot - shared_slots(header));

    atomic_fetch_or(&resting[index / 64], UINT64_C(1) << index % 64);
}

static void restart_high(struct thread_slot *slot, uint64_t report)
{
    slot->report = report;
    slot->high = slot->room_at_report = slot_room(slot);
    KEEP_APART(slot);
    slot->below_high = 0;
    slot->objects_at_high = slot_live_objects(slot);
}

static bool has_slot(const struct link *link, uint32_t image)
{
    return image && this_thread.slot_image == image && this_thread.slot_header == link->header;
}

bool heap_take_slot(const struct link *link, uint32_t image)
{
    if (has_slot(link, image))
        return false;

    struct thread_slot *slot = take_resting(link->header, image);

    if (!slot && !(slot = take_new(link->header, image))) {
        slot = &private_slot;
        allocator.uncounted = HEAP_UNMEASURED;
    }
    restart_high(slot, last_report);
    slot->is_open = link->fixed_heap_rate != 1;
    slot->is_of_glibc = allocator.is_glibc;
    this_thread.slot = slot;
    this_thread.glibc_slot = allocator.is_glibc ? slot : &heap_idle_slot;
    this_thread.slot_image = image;
    this_thread.slot_header = link->header;
    return true;
}

bool heap_has_slots(void)
{
    return slots_owned;
}

bool heap_slot_is_shared(void)
{
    return this_thread.slot != &private_slot;
}

void heap_forget_slot(void)
{
    this_thread.slot = this_thread.glibc_slot = &heap_idle_slot;
    this_thread.slot_image = 0;
}

void heap_release_slot(void)
{
    const struct link *link = agent_link();
    const struct thread_slot *slot = this_thread.slot;
    const bool is_current = link && has_slot(link, atomic_load(agent.image));

    heap_forget_slot();
    if (is_current && slot != &private_slot)
        let_rest(link->header, slot);
}

void heap_begin_image(void)
{
    memset((void *)owned, 0, words_used * sizeof *owned);
    memset((void *)resting, 0, words_used * sizeof *resting);
    words_used = slots_owned = 0;
}

static struct heap_level add_up(struct shared_header *header, uint32_t image)
{
    struct heap_level level = {0};

    for (uint32_t word = 0; word < words_used; word++)
        for (uint64_t bits = owned[word]; bits; bits &= bits - 1) {
            const struct thread_slot *slot =
                shared_slots(header) + word * 64 + __builtin_ctzll(bits);

            if (slot->image == image)
                level_add_slot(&level, slot);
        }
    return level;
}

/* A sum that took so long that another thread began the next describes no moment. */
static bool try_to_report(const struct link *link, uint32_t image)
{
    const uint64_t report = ++last_report;
    struct heap_level level = add_up(link->header, image);
    struct outgoing outgoing;

    if (has_slot(link, image)) {
        if (this_thread.slot->report == report - 1)
            level_set_high(&level, this_thread.slot);
        restart_high(this_thread.slot, report);
    }
    if (report != last_report)
        return false;

    struct level_message *message =
        message_begin(MESSAGE_HEAP_LEVEL, sizeof *message, 0, WAIT_IF_FULL, &outgoing);

    if (message) {
        level.report = report;
        message->level = level;
        message->uncounted = allocator.uncounted;
        message_finish(&outgoing);
    }
    return true;
}

void heap_report(bool is_needed)
{
    const struct link *link = agent_link();

    if (!link || !link->heap_on || link->fixed_heap_rate == 1 || !slots_owned ||
        (!is_needed && thread_random() % slots_owned >= SLOTS_A_SAMPLE))
        return;

    const uint32_t image = agent_image(link);

    for (int tries = is_needed ? MOST_TRIES : 1; image && tries > 0; tries--)
        if (try_to_report(link, image))
            break;
}

void heap_move(const struct link *link, struct shared_header *to)
{
    const uint32_t image = atomic_load(agent.image);
    const struct heap_level level = add_up(link->header, image);
    struct thread_slot *heir;

    heap_begin_image();
    if (!level.objects || !(heir = take_new(to, image)))
        return;
    heir->bytes_before -= level.bytes;
    heir->objects_before -= level.objects;
    heir->departed -= level.live_objects;
    heir->high = level.room;
    restart_high(heir, last_report);
    let_rest(to, heir);
}
