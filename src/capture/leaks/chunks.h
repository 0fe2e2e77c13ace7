/* Finds the blocks of glibc's allocator in a snapshot. It relies on the layout of a chunk, which
 * has not changed since glibc 2.3, and checks everything else that it uses. Memory that it does not
 * recognise belongs to no area, and so counts as the program's own. */
#ifndef VIGIL_CAPTURE_LEAKS_CHUNKS_H
#define VIGIL_CAPTURE_LEAKS_CHUNKS_H

#include "capture/leaks/snapshot.h"

enum { CHUNK_GRAIN = 16 };

/* For 64 grains of an area, a bit each. */
struct grains {
    uint64_t starts, in_use, reached;
    uint64_t earlier; /* the grain of the last block that starts before these */
};

/* A run of chunks, or one that has a mapping to itself. */
struct area {
    uint64_t start, end;
    uint64_t first; /* the address of its first block, which is grain 0 */
    const struct region *region;
    struct grains *grains;
    bool is_one_block;
};

struct chunks {
    ARRAY(struct area) areas; /* in order */
    uint64_t count;           /* of the blocks in use */
};

/* A block, by the grain at which it starts. */
struct chunk {
    struct area *area;
    uint64_t grain;
};

/* Also erases the allocator's own pointers from the snapshot. */
bool chunks_find(struct chunks *chunks, struct snapshot *snapshot, struct error *error);
void chunks_free(struct chunks *chunks);

/* The block that `address` points at, into or just past; or one with no area. */
struct chunk chunk_holding(const struct chunks *chunks, uint64_t address);
struct span chunk_content(struct chunk chunk);

static inline struct grains *chunk_grains(struct chunk chunk)
{
    return &chunk.area->grains[chunk.grain / 64];
}

static inline uint64_t chunk_bit(struct chunk chunk)
{
    return UINT64_C(1) << chunk.grain % 64;
}

#endif
