/* The slow path: a thread's first allocation, and each one at which its countdown runs out.
 *
 * Countdowns are exponential with mean R, so a block of s bytes is sampled with probability
 * 1 - exp(-s/R), whatever came before it. Each sample carries the R that its countdown was drawn
 * with, which keeps the estimates unbiased while R changes. */
#include "agent/heap/heap.h"

#include "agent/loader/lookup.h"
#include "agent/loader/real.h"
#include "agent/stack.h"
#include "base/clock.h"
#include "wire/sampling.h"

#include <string.h>

struct thread_slot heap_idle_slot;

/* For a thread that finds every shared slot taken. Its allocations are sampled but not counted. */
static __thread struct thread_slot private_slot;

static void draw_countdown(const struct link *link)
{
    const uint64_t rate =
        link->fixed_heap_rate ? link->fixed_heap_rate : pace_rate(&link->header->heap_pace);

    this_thread.heap_rate = rate;
    this_thread.slot->countdown = rate == 1 ? 0 : sampling_gap(rate, thread_random());
}

static struct thread_slot *take_slot(struct shared_header *header, uint32_t image)
{
    for (uint32_t word = 0; word < SLOT_COUNT / 64 && !this_thread.ended; word++) {
        uint64_t taken = atomic_load(&header->slots_taken[word]);

        while (~taken) {
            const uint32_t bit = (uint32_t)__builtin_ctzll(~taken), index = word * 64 + bit;
            uint32_t reached = atomic_load(&header->slots_reached);

            taken = atomic_fetch_or(&header->slots_taken[word], UINT64_C(1) << bit);
            if (taken >> bit & 1)
                continue;
            while (reached <= index &&
                   !atomic_compare_exchange_weak(&header->slots_reached, &reached, index + 1))
                continue;
            atomic_store(&shared_slots(header)[index].image, image);
            return &shared_slots(header)[index];
        }
    }
    return &private_slot;
}

void heap_forget_slot(void)
{
    this_thread.slot = &heap_idle_slot;
    this_thread.slot_image = 0;
}

static bool has_slot(const struct link *link, uint32_t image)
{
    return this_thread.slot_image == image && this_thread.slot_header == link->header;
}

void heap_release_slot(void)
{
    const struct link *link = agent_link();
    struct thread_slot *slot = this_thread.slot;
    const bool is_current = link && has_slot(link, atomic_load(agent.image));

    heap_forget_slot();
    if (is_current && slot != &private_slot && slot != &heap_idle_slot)
        shared_release_slot(link->header, (size_t)(slot - shared_slots(link->header)));
}

void *heap_allocated(void *block, size_t size)
{
    const struct link *link = agent_link();
    KEEP_ERRNO();

    if (!block || !link || !link->heap_on)
        return block;

    const uint32_t image = agent_image(link);

    if (!image)
        return block;
    if (!has_slot(link, image)) {
        thread_id(image);
        this_thread.slot = take_slot(link->header, image);
        this_thread.slot_image = image;
        this_thread.slot_header = link->header;
        draw_countdown(link);
        if (!this_thread.ended)
            thread_watch_end();
        if (heap_count(size))
            return block;
    }

    const uint64_t rate = this_thread.heap_rate;

    this_thread.slot->bytes += size;
    this_thread.slot->objects++;
    if (!link->fixed_heap_rate)
        pace_count_sample(&link->header->heap_pace, clock_now());
    draw_countdown(link);
    if (rate == 1 || sampled_blocks_add(block))
        stack_send_block(MESSAGE_ALLOCATE, block, size, rate);
    return block;
}

static bool send_release(enum message_type type, const void *block)
{
    struct outgoing outgoing;
    KEEP_ERRNO();
    struct release_message *message =
        message_begin(type, sizeof *message, 0, WAIT_IF_FULL, &outgoing);

    if (!message)
        return false;
    message->address = (uintptr_t)block;
    message_finish(&outgoing);
    return true;
}

static bool is_exact(void)
{
    const struct link *link = agent_link();

    return link && link->fixed_heap_rate == 1;
}

bool heap_releasing(void *block)
{
    return block && (is_exact() || sampled_blocks_remove(block)) &&
           send_release(MESSAGE_FREE, block);
}

void heap_undo_release(void *block)
{
    KEEP_ERRNO();

    if (is_exact() || sampled_blocks_add(block))
        send_release(MESSAGE_UNDO_FREE, block);
}

/* In exact mode every block is a sample, so the filter lets everything through and there is no set.
 */
void heap_prepare(const struct link *link)
{
    if (link->heap_on && link->fixed_heap_rate == 1)
        memset((void *)heap_filter, UINT8_MAX, sizeof heap_filter);
}

/* Worked out once, because the child of a fork may find the list of modules half changed. */
enum allocator_sight heap_allocator_sight(void)
{
    static enum { UNKNOWN, SEEN, UNSEEN } sight;

    if (sight == UNKNOWN)
        sight = lookup_first("malloc") == (void *)agent_malloc ? SEEN : UNSEEN;
    if (sight == UNSEEN)
        return ALLOCATOR_AHEAD_OF_AGENT;
    return agent.has_go_runtime ? ALLOCATOR_GO : ALLOCATOR_SEEN;
}
