/* Finds the functions and the line at an address. A compilation unit is read only when an address
 * in it is asked for, and then only once. */
#ifndef VIGIL_SYMBOLS_DWARF_INDEX_H
#define VIGIL_SYMBOLS_DWARF_INDEX_H

#include "symbols/dwarf/package.h"
#include "symbols/names.h"

#include <elfutils/libdw.h>

struct dwarf_index;

struct dwarf_place {
    Dwarf_Die unit;                      /* the one with the line table */
    Dwarf_Die scopes[NAMES_MAX_INLINED]; /* the function, then what is inlined in it */
    size_t count;
};

/* Ranges below `first_code` belong to functions that the linker dropped. `package` may be NULL. */
struct dwarf_index *dwarf_index_new(Dwarf *dwarf, struct dwarf_package *package,
                                    uint64_t first_code);
void dwarf_index_free(struct dwarf_index *index);

/* False if no unit holds the address. There may be a unit but no function. */
bool dwarf_index_find(struct dwarf_index *index, uint64_t address, struct dwarf_place *place);
/* The entries around `die`, outermost first and without its unit. Returns their number. */
size_t dwarf_index_parents(struct dwarf_index *index, Dwarf_Die *die, Dwarf_Die *parents,
                           size_t room);
/* How many units have been read. */
size_t dwarf_index_unit_count(const struct dwarf_index *index);
/* The name of a .dwo file that could not be read, or NULL. */
const char *dwarf_index_missing_part(const struct dwarf_index *index);

#endif
