/* A ring in shared memory with many writers and one reader. It has no lock, and a writer may be
 * interrupted by a signal handler that writes too, stopped, or killed at any instruction.
 *
 * The data is a run of 64-byte cells, and each cell has a claim word in a separate table. A writer
 * takes the cells at the head with one compare-and-swap on the first one's word, which then says
 * how long the record is and who writes it. Anyone who finds that word taken moves the head past
 * it. So the reader can always step over a record whose writer never finishes.
 *
 * A claim word holds the lap in which it was taken, so words need no clearing between laps. */
#ifndef VIGIL_WIRE_RING_H
#define VIGIL_WIRE_RING_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { RING_CELL = 64, RING_MAX_RECORD = 320 << 10, RING_MAX_UNFINISHED = 256 };

/* Positions count cells from the start of time. */
struct ring_state {
    _Alignas(64) _Atomic uint64_t head;
    _Alignas(64) _Atomic uint64_t tail;
};

/* Each side keeps its own copy, out of the other's reach. */
struct ring {
    struct ring_state *state;
    _Atomic uint64_t *claims;
    uint8_t *data;
    unsigned cell_bits;
};

/* The bytes that the claims and the data of a ring need. */
static inline size_t ring_area_size(unsigned cell_bits)
{
    return (sizeof(uint64_t) + RING_CELL) << cell_bits;
}

/* `state` and `area` start out zeroed. */
static inline struct ring ring_at(struct ring_state *state, void *area, unsigned cell_bits)
{
    return (struct ring){state, area, (uint8_t *)area + (sizeof(uint64_t) << cell_bits), cell_bits};
}

static inline bool ring_is_fuller_than(const struct ring *ring, int64_t quarters)
{
    const uint64_t head = atomic_load(&ring->state->head), tail = atomic_load(&ring->state->tail);

    return (int64_t)(head - tail) > quarters << (ring->cell_bits - 2);
}

static inline bool ring_is_nearly_full(const struct ring *ring)
{
    return ring_is_fuller_than(ring, 3);
}

struct ring_claim {
    _Atomic uint64_t *word;
    uint64_t value;
    bool crowded; /* The reader should be woken. */
};

/* Returns room for `size` bytes, or NULL if the ring is full. `owner` is the writer's tid as the
 * reader sees it, or 0. Async-signal-safe, as is ring_commit. */
void *ring_claim(const struct ring *ring, size_t size, uint32_t owner, struct ring_claim *claim);
void ring_commit(const struct ring_claim *claim);

/* Whether any record is claimed and not yet finished. */
bool ring_has_writers(const struct ring *ring);

/* The reader trusts nothing in the shared memory. Zero it and set `ring`. */
struct ring_reader {
    struct ring ring;
    uint64_t position;
    struct ring_unfinished {
        uint64_t position, claim;
        int64_t since; /* 0 until ring_expire has seen it */
    } unfinished[RING_MAX_UNFINISHED];
    size_t unfinished_count;
    size_t peeked; /* an index into `unfinished`, or its count for the record at `position` */
    uint64_t peeked_cells;
    uint64_t abandoned, stalled,
        damaged; /* counts; the stalled were abandoned with a live writer */
};

/* The next finished record and its size in whole cells, or NULL. A record that was finished before
 * another was begun always comes first. The bytes may change under the reader. */
const void *ring_peek(struct ring_reader *reader, size_t *size);
/* Gives the peeked record's cells back to the writers. */
void ring_consume(struct ring_reader *reader);
/* Call it now and then: gives up on records whose writer has died or stalled. */
void ring_expire(struct ring_reader *reader, int64_t now, bool (*is_alive)(uint32_t owner));

static inline bool ring_is_read(const struct ring_reader *reader)
{
    return atomic_load(&reader->ring.state->head) == reader->position;
}

#endif
