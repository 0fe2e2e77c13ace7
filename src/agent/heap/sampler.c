/* The slow paths: a thread's first call, each allocation at which its countdown runs out, and the
 * free of what may be a sample.
 *
 * Countdowns are exponential with mean R, so a block of s bytes is sampled with probability
 * 1 - exp(-s/R), whatever came before it. Each sample carries the R that its countdown was drawn
 * with, which keeps the estimates unbiased while R changes. */
#include "agent/heap/heap.h"

#include "agent/heap/own_calls.h"
#include "agent/loader/lookup.h"
#include "agent/loader/real.h"
#include "agent/stack.h"
#include "base/clock.h"
#include "wire/sampling.h"

/* A note is the logarithm of the rate plus one, and above it the block's spare room. */
enum { RATE_BITS = 6, MOST_SPARE = UINT16_MAX >> RATE_BITS };

struct allocator allocator;

static sample_note make_note(uint64_t rate, size_t spare)
{
    return (sample_note)((spare < MOST_SPARE ? spare : MOST_SPARE) << RATE_BITS |
                         (size_t)(64 - __builtin_clzll(rate)));
}

/* A rate that adapts is a power of two. */
static uint64_t rate_in(const struct link *link, sample_note note)
{
    return link->fixed_heap_rate ? link->fixed_heap_rate
                                 : UINT64_C(1) << (note % (1 << RATE_BITS) - 1);
}

/* `size` is of the block that the last one ran out on. */
static void draw_countdown(const struct link *link, size_t size)
{
    const uint64_t rate =
        link->fixed_heap_rate ? link->fixed_heap_rate : pace_rate(&link->header->heap_pace);

    this_thread.heap_rate = rate;
    slot_set_countdown(this_thread.slot, slot_bytes(this_thread.slot) + size,
                       rate == 1 ? 0 : sampling_gap(rate, thread_random()));
}

/* NULL if nothing is being counted. */
static struct thread_slot *enter(const struct link *link)
{
    const uint32_t image = link && link->heap_on ? agent_image(link) : 0;

    if (image && heap_take_slot(link, image)) {
        thread_id(image);
        draw_countdown(link, 0);
        if (!this_thread.ended)
            thread_watch_end();
    }
    return image ? this_thread.slot : NULL;
}

struct thread_slot *heap_shared_slot(const struct link *link)
{
    struct thread_slot *slot = agent_image(link) && heap_has_slots() ? enter(link) : NULL;

    return heap_slot_is_shared() ? slot : NULL;
}

/* libc still frees on a thread that has had its last destructor. */
static void leave(void)
{
    if (this_thread.ended)
        heap_release_slot();
}

/* `pooled_room` is 0 for a block of malloc's, whose allocator is asked. */
static size_t room_in(void *block, size_t pooled_room)
{
    return pooled_room ? pooled_room : room_of(block);
}

/* Returns whether the block is to be a sample. An exact one always is. */
static bool remember(const void *block, uint64_t rate, sample_note note)
{
    if (allocator.has_own_arenas)
        allocator.arena_samples++;
    return (rate == 1 && !allocator.has_own_arenas) || sampled_blocks_add(block, note) || rate == 1;
}

/* Data that ends within an old pointer would make a new one of it, and hide a lost block. */
static void clear_spare_room(void *block, size_t size)
{
    enum { LONGEST_PADDING = 64 };
    const size_t whole_words = (size + LONGEST_PADDING) & -sizeof(void *);
    const size_t usable = allocator.is_glibc && allocator.room_of ? allocator.room_of(block) : 0;

    for (size_t at = size; at < usable && at < whole_words; at++)
        ((volatile char *)block)[at] = 0;
}

/* Returns `block`, so that its callers can jump to it. A frame of theirs would hold the program's
 * registers, and make each stack differ from the last. */
__attribute__((noinline)) static void *count(void *block, size_t size, size_t pooled_room,
                                             enum message_type type)
{
    const struct link *link = agent_link();
    KEEP_ERRNO();
    struct thread_slot *slot = enter(link);
    const uint64_t rate = this_thread.heap_rate;

    if (!slot)
        return block;
    if (link->wants_scan && !pooled_room)
        clear_spare_room(block, size);

    const size_t room = rate == 1 ? size : room_in(block, pooled_room);
    const bool is_due = size >= slot->countdown;
    const bool is_sample =
        is_due && remember(block, rate, make_note(rate, room > size ? room - size : 0));

    slot_count(slot, is_due ? 0 : size);
    if (is_sample)
        slot->departed++;
    else
        slot_gain(slot, room);
    if (is_due && !link->fixed_heap_rate)
        pace_count_sample(&link->header->heap_pace,
                          ring_is_fuller_than(&link->ring, 1) ? stack_own_size() : 0, clock_now());
    if (is_due)
        draw_countdown(link, size);
    if (is_sample) {
        heap_report(false);
        stack_send_block(type, block, size, rate, room);
    }
    leave();
    return block;
}

void *heap_count_slowly(void *block, size_t size)
{
    if (block && heap_is_on())
        return count(block, size, 0, MESSAGE_ALLOCATE);
    if (block && allocator.uncounted < HEAP_UNMEASURED)
        allocator.uncounted += size;
    return block;
}

static void send_release(const struct link *link, enum message_type type, void *block,
                         sample_note note, size_t pooled_room)
{
    const uint64_t rate = rate_in(link, note), room = rate == 1 ? 0 : room_in(block, pooled_room);
    const uint64_t spare = note >> RATE_BITS;
    struct outgoing outgoing;
    struct release_message *message =
        message_begin(type, sizeof *message, 0, WAIT_IF_FULL, &outgoing);

    if (!message)
        return;
    message->address = (uintptr_t)block;
    message->size = room > spare ? room - spare : 0;
    message->room = room;
    message->rate = rate;
    message_finish(&outgoing);
}

/* In exact mode every block is a sample, whether or not it is in the set. */
static sample_note release(void *block, size_t pooled_room)
{
    const struct link *link = agent_link();

    if (!block || (!link && !*heap_filter_entry(block)))
        return NO_SAMPLE;

    KEEP_ERRNO();
    const bool is_exact = link && link->fixed_heap_rate == 1;
    const sample_note kept =
        !is_exact || allocator.has_own_arenas ? sampled_blocks_remove(block) : NO_SAMPLE;
    const sample_note note = is_exact ? make_note(1, 0) : kept;
    struct thread_slot *slot = is_exact ? NULL : enter(link);

    if (note && link) {
        heap_report(false);
        send_release(link, MESSAGE_FREE, block, note, pooled_room);
    } else if (slot) {
        slot_lose(slot, room_in(block, pooled_room));
    }
    leave();
    return note;
}

sample_note heap_release_slowly(void *block)
{
    return release(block, 0);
}

void heap_count_pooled(void *block, size_t size, size_t room, bool is_arena)
{
    struct thread_slot *slot = this_thread.slot;

    if (LIKELY(size < slot->countdown)) {
        slot_count(slot, size);
        slot_gain(slot, room);
    } else if (heap_is_on()) {
        allocator.has_pools = true;
        count(block, size, room, is_arena ? MESSAGE_ARENA : MESSAGE_ALLOCATE);
    }
}

void heap_release_pooled(void *block, size_t room)
{
    if (is_plainly_no_sample(this_thread.slot, block))
        slot_lose(this_thread.slot, room);
    else
        release(block, room);
}

void heap_undo_release(void *block, sample_note note)
{
    const struct link *link = agent_link();
    KEEP_ERRNO();
    struct thread_slot *slot = block && !note ? enter(link) : NULL;

    if (slot) {
        slot->departed--;
        slot_gain(slot, room_of(block));
    } else if (block && note && link && remember(block, link->fixed_heap_rate, note)) {
        send_release(link, MESSAGE_UNDO_FREE, block, note, 0);
    }
    leave();
}

void heap_prepare(const struct link *link)
{
    if (!link->heap_on || allocator.was_recorded)
        return;

    void *usable_size = lookup_next("malloc_usable_size");

    allocator.is_glibc = is_allocator_code(lookup_next("gnu_get_libc_version"));
    allocator.exit_function = (uintptr_t)lookup_next("exit");
    allocator.room_of = is_allocator_code(usable_size) ? usable_size : NULL;
    if (!allocator.room_of || heap_allocator_sight() == ALLOCATOR_AHEAD_OF_AGENT)
        allocator.uncounted = HEAP_UNMEASURED;
    *heap_filter_entry(NULL) = UINT8_MAX;
    allocator.was_recorded = true;
    own_calls_find();
}

/* Worked out once, because the child of a fork may find the list of modules half changed. */
enum allocator_sight heap_allocator_sight(void)
{
    static void *first;

    if (!first)
        first = lookup_first("malloc");
    if (first != (allocator.is_injected ? (void *)real.malloc : (void *)agent_malloc))
        return ALLOCATOR_AHEAD_OF_AGENT;
    return agent.has_go_runtime ? ALLOCATOR_GO : ALLOCATOR_SEEN;
}
