/* The layout of a ring's claim word: lap (24 bits), stage (2), cells (16), owner (22). */
#ifndef VIGIL_WIRE_CLAIM_H
#define VIGIL_WIRE_CLAIM_H

#include "arch/primitives.h"
#include "wire/ring.h"

enum claim_stage { CLAIM_WRITING = 1, CLAIM_FINISHED, CLAIM_PADDING };

static inline uint64_t ring_cells(const struct ring *ring)
{
    return UINT64_C(1) << ring->cell_bits;
}

static inline uint64_t ring_index(const struct ring *ring, uint64_t position)
{
    return position & (ring_cells(ring) - 1);
}

/* Laps count from 1, so that a zeroed word is free. */
static inline uint64_t ring_lap(const struct ring *ring, uint64_t position)
{
    return ((position >> ring->cell_bits) + 1) & 0xffffff;
}

/* The cells were last used on another core, and waiting for them is most of a message's cost. Each
 * side asks for as many cells as it passes, some way ahead. */
__attribute__((always_inline)) static inline void
ring_prefetch(const struct ring *ring, uint64_t position, uint64_t cells, bool to_write)
{
    enum { DISTANCE = 48 };
    const uint64_t end = position + DISTANCE;

    machine_prefetch(&ring->claims[ring_index(ring, end)], to_write);
    for (uint64_t at = end - (cells < DISTANCE ? cells : DISTANCE); at < end; at++)
        machine_prefetch(ring->data + ring_index(ring, at) * RING_CELL, to_write);
}

static inline uint64_t claim_make(uint64_t lap, enum claim_stage stage, uint64_t cells,
                                  uint32_t owner)
{
    return lap << 40 | (uint64_t)stage << 38 | cells << 22 | (owner & 0x3fffff);
}

static inline uint64_t claim_lap(uint64_t claim)
{
    return claim >> 40;
}

static inline enum claim_stage claim_stage(uint64_t claim)
{
    return (enum claim_stage)(claim >> 38 & 3);
}

static inline uint64_t claim_cells(uint64_t claim)
{
    return claim >> 22 & 0xffff;
}

static inline uint32_t claim_owner(uint64_t claim)
{
    return claim & 0x3fffff;
}

static inline uint64_t claim_finished(uint64_t claim)
{
    return claim_make(claim_lap(claim), CLAIM_FINISHED, claim_cells(claim), claim_owner(claim));
}

#endif
