#include "capture/leaks/reach.h"

#include "arch/detour.h"

#include "wire/messages.h"

#include <unistd.h>

enum { WORD = 8, DESCRIPTOR_ALIGNMENT = 64, LARGEST_DESCRIPTOR = 8192 };

struct marker {
    const struct snapshot *snapshot;
    const struct chunks *chunks;
    uint64_t lowest, extent; /* of all areas */
    size_t step;             /* between the places where a pointer is looked for */
    ARRAY(struct chunk) waiting;
};

/* Programs keep tags in the high bits, and in the low ones, which only make an inner pointer. */
static inline void consider(struct marker *marker, uint64_t word)
{
    const uint64_t address = word & ((UINT64_C(1) << machine_address_bits) - 1);

    if (address - marker->lowest >= marker->extent)
        return;

    const struct chunk chunk = chunk_holding(marker->chunks, address);
    struct grains *grains = chunk.area ? chunk_grains(chunk) : NULL;

    if (grains && (grains->in_use & ~grains->reached & chunk_bit(chunk))) {
        grains->reached |= chunk_bit(chunk);
        ARRAY_PUSH(marker->waiting, chunk);
    }
}

static void read_words(struct marker *marker, const struct region *region, struct span span)
{
    const uint8_t *bytes = region->bytes + (span.start - region->start);

    for (uint64_t at = 0, word; at + WORD <= span.end - span.start; at += marker->step) {
        memcpy(&word, bytes + at, WORD);
        if (at % WORD == 0 || word >> machine_address_bits == 0)
            consider(marker, word);
    }
}

static void read_block(struct marker *marker, struct chunk chunk)
{
    const struct span content = chunk_content(chunk);
    const struct snapshot *snapshot = marker->snapshot;

    if (!chunk.area->is_one_block) {
        read_words(marker, chunk.area->region, content);
        return;
    }
    for (size_t i = FIRST_BEYOND(snapshot->touched, content.start);
         i < snapshot->touched.count && snapshot->touched.items[i].start < content.end; i++)
        read_words(marker, chunk.area->region,
                   (struct span){MAX(content.start, snapshot->touched.items[i].start),
                                 MIN(content.end, snapshot->touched.items[i].end)});
}

static void read_waiting(struct marker *marker)
{
    while (marker->waiting.count)
        read_block(marker, marker->waiting.items[--marker->waiting.count]);
}

static void read_roots(struct marker *marker)
{
    const struct chunks *chunks = marker->chunks;

    ARRAY_EACH (span, marker->snapshot->touched) {
        const struct region *region = snapshot_region(marker->snapshot, span->start);

        for (uint64_t at = span->start; at < span->end;) {
            const size_t index = FIRST_BEYOND(chunks->areas, at);
            const struct area next = index < chunks->areas.count
                                         ? chunks->areas.items[index]
                                         : (struct area){UINT64_MAX, UINT64_MAX};

            if (at < next.start)
                read_words(marker, region, (struct span){at, MIN(span->end, next.start)});
            at = next.end;
        }
        read_waiting(marker);
    }
}

static void read_reached_again(struct marker *marker)
{
    ARRAY_EACH (area, marker->chunks->areas)
        for (uint64_t word = 0; word == 0 || (!area->is_one_block &&
                                              area->first + word * 64 * CHUNK_GRAIN < area->end);
             word++)
            for (uint64_t bits = area->grains[word].reached; bits; bits &= bits - 1)
                read_block(marker,
                           (struct chunk){area, word * 64 + (uint64_t)__builtin_ctzll(bits)});
    read_waiting(marker);
}

/* It points at itself, or else at its first block of keys. */
static bool is_descriptor(const struct region *region, uint64_t at)
{
    enum { FIRST_KEYS = 0x110, KEY_BLOCKS = 0x310 };

    if (machine_has_locals_on_top)
        return region_word(region, at + KEY_BLOCKS) == at + FIRST_KEYS;
    return region_word(region, at) == at && region_word(region, at + 2 * (uint64_t)WORD) == at;
}

/* glibc keeps an ended thread's stack for the next one. Its descriptor is near the top. Before
 * Linux 6.7, a large block above it may share its mapping. */
static uint64_t find_descriptor(const struct region *region, const struct chunks *chunks)
{
    enum { USUAL_LOCALS = 64 << 10 };
    const size_t above = FIRST_BEYOND(chunks->areas, region->start);
    const uint64_t top =
        MIN(region->guarded_end,
            above < chunks->areas.count ? chunks->areas.items[above].start : UINT64_MAX);
    const uint64_t depth = LARGEST_DESCRIPTOR + (machine_has_locals_on_top ? USUAL_LOCALS : 0);
    const uint64_t step = machine_has_locals_on_top ? 2 * WORD : DESCRIPTOR_ALIGNMENT;

    for (uint64_t at = top - depth; top && at < top; at += step)
        if (is_descriptor(region, at))
            return at;
    return 0;
}

/* Where the part begins that may be alive. */
static uint64_t living_start(const struct region *region, const struct chunks *chunks,
                             const struct roots *roots)
{
    const uint64_t descriptor = find_descriptor(region, chunks);
    const uint64_t end = region->kind == REGION_STACK ? region->end : descriptor;
    uint64_t start = descriptor, users = 0;

    for (size_t i = 0; end && i < roots->threads.count; i++) {
        const struct thread_roots *thread = &roots->threads.items[i];
        const bool is_here = thread->sp >= region->start && thread->sp < end;
        const bool is_owner =
            region->kind == REGION_STACK || thread->descriptor - descriptor < LARGEST_DESCRIPTOR;
        const uint64_t own = is_owner && descriptor ? descriptor : thread->descriptor;

        if (!is_here && (own < region->start || own > end))
            continue;
        if (!is_here || !is_owner || !thread->is_on_own_stack || users++)
            return 0;
        start = thread->sp;
    }
    return start;
}

/* A thread that is in a signal's handler still needs the top of the agent's stack. */
static void erase_if_sealed(struct snapshot *snapshot, const struct roots *roots, uint64_t seal)
{
    if (snapshot_word(snapshot, seal) != seal_mark(seal))
        return;

    struct span dead = {seal - snapshot_word(snapshot, seal + offsetof(struct seal, size)), seal};

    ARRAY_EACH (thread, roots->threads)
        if (thread->sp >= dead.start)
            dead.end = MIN(dead.end, thread->sp);
    snapshot_erase(snapshot, dead);
}

static void erase_what_is_dead(struct snapshot *snapshot, const struct chunks *chunks,
                               const struct roots *roots)
{
    ARRAY_EACH (region, snapshot->regions)
        snapshot_erase(snapshot, (struct span){region->start, living_start(region, chunks, roots)});
    ARRAY_EACH (span, snapshot->touched)
        for (uint64_t page = span->start; page < span->end; page += SMALLEST_PAGE)
            erase_if_sealed(snapshot, roots, page + SMALLEST_PAGE - sizeof(struct seal));
}

static void drop_innocent(suspect_list *suspects, const struct chunks *chunks)
{
    size_t kept = 0;

    ARRAY_EACH (suspect, *suspects) {
        const struct chunk chunk = chunk_holding(chunks, suspect->address);
        const struct grains *grains = chunk.area ? chunk_grains(chunk) : NULL;

        if (grains && (grains->in_use & ~grains->reached & chunk_bit(chunk)) &&
            (chunk.area->is_one_block || chunk_content(chunk).start == suspect->address))
            suspects->items[kept++] = *suspect;
    }
    suspects->count = kept;
}

void keep_unreachable(suspect_list *suspects, struct snapshot *snapshot, struct chunks *chunks,
                      const struct roots *roots)
{
    struct marker marker = {snapshot, chunks, .step = WORD};

    if (chunks->areas.count) {
        marker.lowest = chunks->areas.items[0].start;
        marker.extent = chunks->areas.items[chunks->areas.count - 1].end - marker.lowest;
    }
    erase_what_is_dead(snapshot, chunks, roots);
    ARRAY_EACH (word, roots->registers)
        consider(&marker, *word);
    ARRAY_EACH (word, snapshot->kernel_words)
        consider(&marker, *word);
    read_roots(&marker);
    drop_innocent(suspects, chunks);
    /* A packed structure has pointers at any place. Looking there too takes much longer. */
    if (suspects->count) {
        marker.step = 1;
        read_roots(&marker);
        read_reached_again(&marker);
        drop_innocent(suspects, chunks);
    }
    ARRAY_FREE(marker.waiting);
}
