/* Linkers and compilers keep one copy of identical functions, under all their names. Which of them
 * was called cannot be told. */
#ifndef VIGIL_SYMBOLS_TWINS_H
#define VIGIL_SYMBOLS_TWINS_H

#include "symbols/elf/symbol_table.h"

/* `name`, or `name (or TWIN, ...)` if other functions share the code at `address`. */
const char *name_with_twins(const struct symbol_table *table, uint64_t address, const char *name,
                            bool is_library, struct arena *arena);

#endif
