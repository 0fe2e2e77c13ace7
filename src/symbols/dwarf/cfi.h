/* DWARF's unwind tables: .eh_frame and .debug_frame. */
#ifndef VIGIL_SYMBOLS_DWARF_CFI_H
#define VIGIL_SYMBOLS_DWARF_CFI_H

#include "symbols/elf/image.h"
#include "symbols/ranges.h"
#include "unwind/rules.h"

#include <elfutils/libdw.h>

/* False if the table, which may be NULL, has no entry there. A general rule lives in `arena`. */
bool cfi_rule(Dwarf_CFI *table, uint64_t address, struct arena *arena, struct rule *rule);

/* Where the function has saved each register, in words from its CFA; 0 if it has not. */
bool cfi_saved_slots(Dwarf_CFI *table, uint64_t address, saved_slot slots[REGISTER_COUNT]);

/* Adds the extent of each entry of a table, which is that of a function. `address` is where
 * .eh_frame is loaded, and 0 for .debug_frame. */
void cfi_add_extents(const struct image *image, struct bytes table, uint64_t address,
                     range_list *extents);

#endif
