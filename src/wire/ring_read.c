/* The reader never waits for a writer: it notes an unfinished record, reads on, and looks at it
 * again before each later one. The tail stays behind the oldest such record. */
#include "wire/claim.h"

#include "base/clock.h"

#include <string.h>

#define ASK_IF_ALIVE_AFTER (5 * MILLISECOND)
#define GIVE_UP_AFTER SECOND

/* Publishing the tail for every record would keep its cache line from the writers. */
enum { TAIL_STEP = 1024 };

static uint64_t claim_at(const struct ring_reader *reader, uint64_t position)
{
    return atomic_load(&reader->ring.claims[ring_index(&reader->ring, position)]);
}

static uint64_t true_tail(const struct ring_reader *reader)
{
    return reader->unfinished_count ? reader->unfinished[0].position : reader->position;
}

static void publish_tail(struct ring_reader *reader)
{
    atomic_store_explicit(&reader->ring.state->tail, true_tail(reader), memory_order_release);
}

static void drop_unfinished(struct ring_reader *reader, size_t index)
{
    memmove(&reader->unfinished[index], &reader->unfinished[index + 1],
            (--reader->unfinished_count - index) * sizeof reader->unfinished[0]);
}

/* After a scribble nothing in the ring can be relied on: start afresh, two laps on. */
static void restart(struct ring_reader *reader)
{
    const struct ring *ring = &reader->ring;

    reader->damaged++;
    reader->unfinished_count = 0;
    reader->position += 2 * ring_cells(ring) - ring_index(ring, reader->position);
    for (uint64_t i = 0; i < ring_cells(ring); i++)
        atomic_store_explicit(&ring->claims[i], 0, memory_order_relaxed);
    atomic_store(&ring->state->head, reader->position);
    publish_tail(reader);
}

static bool is_taken(const struct ring_reader *reader, uint64_t claim)
{
    return claim_lap(claim) == ring_lap(&reader->ring, reader->position);
}

/* Moves on to a finished record and returns its cells, or 0 if there is none yet. */
static uint64_t find_finished(struct ring_reader *reader)
{
    const struct ring *ring = &reader->ring;

    for (int steps = 0; steps < RING_MAX_UNFINISHED; steps++) {
        const uint64_t claim = claim_at(reader, reader->position), cells = claim_cells(claim);

        if (!is_taken(reader, claim))
            break;
        if (cells == 0 || cells > ring_cells(ring) - ring_index(ring, reader->position)) {
            restart(reader);
            break;
        }
        if (claim_stage(claim) == CLAIM_FINISHED)
            return cells;
        if (claim_stage(claim) == CLAIM_WRITING) {
            if (reader->unfinished_count == RING_MAX_UNFINISHED)
                break;
            reader->unfinished[reader->unfinished_count++] =
                (struct ring_unfinished){reader->position, claim, 0};
        }
        reader->position += cells;
    }
    return 0;
}

const void *ring_peek(struct ring_reader *reader, size_t *size)
{
    uint64_t cells = find_finished(reader), position = reader->position;

    /* Newest first: once a record is seen finished, so are all that were finished before it. */
    reader->peeked = reader->unfinished_count;
    for (size_t i = reader->unfinished_count; i-- > 0;) {
        const struct ring_unfinished *record = &reader->unfinished[i];

        if (claim_at(reader, record->position) == claim_finished(record->claim)) {
            reader->peeked = i;
            position = record->position;
            cells = claim_cells(record->claim);
        }
    }
    reader->peeked_cells = cells;
    *size = cells * RING_CELL;
    if (cells)
        return reader->ring.data + ring_index(&reader->ring, position) * RING_CELL;
    publish_tail(reader);
    return NULL;
}

void ring_consume(struct ring_reader *reader)
{
    const uint64_t before = true_tail(reader);

    if (reader->peeked < reader->unfinished_count)
        drop_unfinished(reader, reader->peeked);
    else
        reader->position += reader->peeked_cells;
    ring_prefetch(&reader->ring, reader->position, reader->peeked_cells, false);
    if (true_tail(reader) / TAIL_STEP != before / TAIL_STEP)
        publish_tail(reader);
}

/* A live writer or a helper soon moves the head past a claim, so it trails by one record at most.
 */
static bool head_is_plausible(const struct ring_reader *reader)
{
    const uint64_t head = atomic_load(&reader->ring.state->head);

    if (head > reader->position)
        return head - reader->position <= ring_cells(&reader->ring) &&
               is_taken(reader, claim_at(reader, reader->position));
    if (head == reader->position || head + claim_cells(claim_at(reader, head)) == reader->position)
        return true;
    return atomic_load(&reader->ring.state->head) == reader->position ||
           (atomic_load(&reader->ring.state->head) > reader->position &&
            is_taken(reader, claim_at(reader, reader->position)));
}

void ring_expire(struct ring_reader *reader, int64_t now, bool (*is_alive)(uint32_t owner))
{
    for (size_t i = reader->unfinished_count; i-- > 0;) {
        struct ring_unfinished *record = &reader->unfinished[i];
        const uint32_t owner = claim_owner(record->claim);

        record->since = record->since ? record->since : now;

        const int64_t age = now - record->since;
        const bool hopeless =
            age >= GIVE_UP_AFTER || (age >= ASK_IF_ALIVE_AFTER && owner && !is_alive(owner));

        if (hopeless && claim_at(reader, record->position) != claim_finished(record->claim)) {
            drop_unfinished(reader, i);
            reader->abandoned++;
            reader->stalled += owner && is_alive(owner);
        }
    }
    if (head_is_plausible(reader))
        publish_tail(reader);
    else
        restart(reader);
}
