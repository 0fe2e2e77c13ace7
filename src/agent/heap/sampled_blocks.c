/* The set of live sampled blocks, without locks. An address belongs in one cache line of each tier,
 * and goes into the first tier where that line has room. Tiers are mapped as they are needed. */
#include "agent/heap/heap.h"

#include <unistd.h>

enum { NOTE_BITS = 16 };
enum { TIERS = 6, FIRST_TIER_BITS = 8, TIER_STEP_BITS = 3, LINE = 8 };

typedef _Atomic uintptr_t line[LINE];

_Atomic uint8_t heap_filter[HEAP_FILTER_SIZE];

static _Alignas(64) line first_tier[1 << FIRST_TIER_BITS];
static _Atomic(line *) tiers[TIERS] = {first_tier};

static unsigned tier_bits(unsigned tier)
{
    return FIRST_TIER_BITS + tier * TIER_STEP_BITS;
}

static _Atomic uintptr_t *line_of(line *lines, unsigned tier, const void *block)
{
    return lines[(uintptr_t)block * UINT64_C(0x9e3779b97f4a7c15) >> (64 - tier_bits(tier))];
}

static line *map_tier(unsigned tier)
{
    const size_t size = sizeof(line) << tier_bits(tier);
    line *other = NULL, *lines = memory_map(size);

    if (!lines)
        return NULL;
    if (atomic_compare_exchange_strong(&tiers[tier], &other, lines))
        return lines;
    memory_unmap(lines, size);
    return other;
}

/* A count that reaches the top stays there. */
static void change_filter(const void *block, int step)
{
    _Atomic uint8_t *entry = heap_filter_entry(block);
    uint8_t count = atomic_load(entry);

    while (count != UINT8_MAX &&
           !atomic_compare_exchange_weak(entry, &count, (uint8_t)(count + step)))
        continue;
}

/* An entry is this and the note. The address is inverted, or a scan for lost memory would take it
 * for a pointer. */
static uintptr_t key_of(const void *block)
{
    return block ? ~(uintptr_t)block << NOTE_BITS : 0;
}

/* Returns the entry that had this address, or 1 for an empty one; 0 if there is none. */
static uintptr_t replace_in_line(_Atomic uintptr_t *entries, const void *block, uintptr_t to)
{
    for (size_t i = 0; i < LINE; i++) {
        uintptr_t entry = atomic_load_explicit(&entries[i], memory_order_relaxed);

        if ((entry ^ key_of(block)) >> NOTE_BITS == 0 &&
            atomic_compare_exchange_strong(&entries[i], &entry, to))
            return block ? entry : 1;
    }
    return 0;
}

bool sampled_blocks_add(const void *block, sample_note note)
{
    for (unsigned tier = 0; tier < TIERS; tier++) {
        line *lines = atomic_load(&tiers[tier]);

        if (!lines && !(lines = map_tier(tier)))
            break;
        if (replace_in_line(line_of(lines, tier, block), NULL, key_of(block) | note)) {
            change_filter(block, 1);
            return true;
        }
    }
    return false;
}

sample_note sampled_blocks_remove(const void *block)
{
    uintptr_t entry = 0;
    line *lines;

    for (unsigned tier = 0; !entry && tier < TIERS && (lines = atomic_load(&tiers[tier])); tier++)
        entry = replace_in_line(line_of(lines, tier, block), block, 0);
    if (entry)
        change_filter(block, -1);
    return (sample_note)entry;
}

void sampled_blocks_visit(void (*visit)(void *block, const void *context), const void *context)
{
    line *lines;

    for (unsigned tier = 0; tier < TIERS && (lines = atomic_load(&tiers[tier])); tier++)
        for (size_t i = 0; i < (size_t)LINE << tier_bits(tier); i++) {
            const uintptr_t entry = lines[i / LINE][i % LINE];

            if (entry)
                visit((void *)(~entry >> NOTE_BITS), context);
        }
}
