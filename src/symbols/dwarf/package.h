/* A .dwp file, which holds the split debug data of many units. libdw reads one by itself only from
 * version 0.191 on, and only beside a file that it has opened. */
#ifndef VIGIL_SYMBOLS_DWARF_PACKAGE_H
#define VIGIL_SYMBOLS_DWARF_PACKAGE_H

#include "symbols/dwarf/debug_data.h"

struct dwarf_package;

/* `program` is the debug data that has the skeleton units. Both must outlive the package. */
struct dwarf_package *dwarf_package_new(const struct image *image,
                                        const struct debug_data *program);
void dwarf_package_free(struct dwarf_package *package);

/* False unless it holds the rest of this unit, from the same build. libdw takes the result for a
 * unit of its own, and so lacks the base address of its ranges. */
bool dwarf_package_unit(struct dwarf_package *package, Dwarf_Die *skeleton, Dwarf_Die *unit);

#endif
