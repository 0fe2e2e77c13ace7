/* Address ranges with a value each, searched after one sort. They may nest or overlap. */
#ifndef VIGIL_SYMBOLS_RANGES_H
#define VIGIL_SYMBOLS_RANGES_H

#include "base/array.h"

#include <stdint.h>

struct address_range {
    uint64_t start, end, value;
};

/* A zeroed list is empty. */
typedef ARRAY(struct address_range) range_list;

/* Stable: ranges with one start keep their order. */
void ranges_sort(range_list *ranges);
/* The number of ranges that start at or before `address`. */
size_t ranges_up_to(const range_list *ranges, uint64_t address);
/* The last range that holds `address`, or NULL. */
const struct address_range *ranges_find(const range_list *ranges, uint64_t address);

#endif
