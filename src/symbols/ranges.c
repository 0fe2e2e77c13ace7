/* A radix sort, since a large program's symbols and unwind entries are sorted before its first
 * name can be given. */
#include "symbols/ranges.h"

enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS, MAX_NESTED = 64 };

void ranges_sort(range_list *ranges)
{
    uint64_t varying = 0;

    if (ranges->count < 2)
        return;
    ARRAY_EACH (range, *ranges)
        varying |= range->start ^ ranges->items[0].start;

    struct address_range *spare = xrealloc(NULL, ranges->count, sizeof *spare);

    for (unsigned shift = 0; shift < 64 && varying >> shift; shift += DIGIT_BITS) {
        size_t places[DIGITS + 1] = {0};
        struct address_range *sorted = spare;

        ARRAY_EACH (range, *ranges)
            places[(range->start >> shift) % DIGITS + 1]++;
        for (size_t digit = 1; digit < DIGITS; digit++)
            places[digit] += places[digit - 1];
        ARRAY_EACH (range, *ranges)
            sorted[places[(range->start >> shift) % DIGITS]++] = *range;
        spare = ranges->items;
        ranges->items = sorted;
        ranges->capacity = ranges->count;
    }
    free(spare);
}

size_t ranges_up_to(const range_list *ranges, uint64_t address)
{
    return FIRST_INDEX(i, ranges->count, ranges->items[i].start > address);
}

const struct address_range *ranges_find(const range_list *ranges, uint64_t address)
{
    const size_t count = ranges_up_to(ranges, address);

    for (size_t back = 1; back <= MIN(count, MAX_NESTED); back++)
        if (address < ranges->items[count - back].end)
            return &ranges->items[count - back];
    return NULL;
}
