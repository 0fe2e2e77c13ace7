#include "wire/claim.h"

/* Each failed try means that another writer got ahead, unless the ring was scribbled on. */
enum { MAX_TRIES = 10000 };

void *ring_claim(const struct ring *ring, size_t size, uint32_t owner, struct ring_claim *claim)
{
    const uint64_t wanted = (size + RING_CELL - 1) / RING_CELL;
    struct ring_state *state = ring->state;

    for (int tries = 0; tries < MAX_TRIES && size <= RING_MAX_RECORD; tries++) {
        const uint64_t tail = atomic_load(&state->tail);
        uint64_t head = atomic_load(&state->head);
        const uint64_t index = ring_index(ring, head), lap = ring_lap(ring, head);
        const uint64_t to_end = ring_cells(ring) - index;
        const bool fits = wanted <= to_end;
        const uint64_t cells = fits ? wanted : to_end;
        _Atomic uint64_t *word = &ring->claims[index];
        uint64_t seen = atomic_load(word);

        /* Only if the head has not moved is `seen` the word of this position. */
        if (atomic_load(&state->head) != head)
            continue;
        if (claim_lap(seen) == lap) {
            atomic_compare_exchange_strong(&state->head, &head, head + claim_cells(seen));
            continue;
        }

        const uint64_t used = head + cells - tail;
        const uint64_t mine = claim_make(lap, fits ? CLAIM_WRITING : CLAIM_PADDING, cells, owner);

        if (used > ring_cells(ring)) {
            if (atomic_load(&state->tail) == tail)
                return NULL;
            continue;
        }
        if (!atomic_compare_exchange_strong(word, &seen, mine))
            continue;
        atomic_compare_exchange_strong(&state->head, &head, head + cells);
        if (fits) {
            ring_prefetch(ring, head + cells, cells, true);
            *claim = (struct ring_claim){word, mine, used > ring_cells(ring) / 8};
            return ring->data + index * RING_CELL;
        }
    }
    return NULL;
}

void ring_commit(const struct ring_claim *claim)
{
    /* The word has a new owner if the reader gave up on the record a lap ago. A compare-and-swap
     * would close the last instant of that, but wait for every store of the record. */
    if (atomic_load_explicit(claim->word, memory_order_relaxed) == claim->value)
        atomic_store_explicit(claim->word, claim_finished(claim->value), memory_order_release);
}

bool ring_has_writers(const struct ring *ring)
{
    const uint64_t head = atomic_load(&ring->state->head);
    uint64_t position = atomic_load(&ring->state->tail);

    while (head - position <= ring_cells(ring)) {
        const uint64_t claim = atomic_load(&ring->claims[ring_index(ring, position)]);

        if (claim_lap(claim) != ring_lap(ring, position) || !claim_cells(claim))
            break;
        if (claim_stage(claim) == CLAIM_WRITING)
            return true;
        position += claim_cells(claim);
    }
    return false;
}
