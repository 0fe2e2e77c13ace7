/* The functions that ELF symbol tables name. */
#ifndef VIGIL_SYMBOLS_ELF_SYMBOL_TABLE_H
#define VIGIL_SYMBOLS_ELF_SYMBOL_TABLE_H

#include "symbols/elf/image.h"
#include "symbols/ranges.h"

struct symbol {
    const char *name;
    uint64_t limit;   /* the end of its section */
    const char *file; /* the source of a local symbol, or NULL */
    bool is_public, is_weak, is_function;
};

/* A zeroed table is empty. Names point into the images, which must outlive it. */
struct symbol_table {
    range_list ranges; /* values index `symbols` */
    ARRAY(struct symbol) symbols;
    bool is_full; /* It has more than the exported functions. */
};

/* Adds .symtab and .dynsym. Sort the ranges before searching. */
void symbol_table_add(struct symbol_table *table, const struct image *image);
void symbol_table_free(struct symbol_table *table);

/* The best name of the function at `address`, or NULL. `extents` are the unwind entries, which
 * bound symbols that have no size. Among equally good aliases `preferred`, if any, wins. */
const struct symbol *symbol_table_find(const struct symbol_table *table, const range_list *extents,
                                       uint64_t address, const char *preferred);
/* All the symbols of the function at `address`, one at a time, and then NULL. `*place` starts at 0.
 */
const struct symbol *symbol_table_next_alias(const struct symbol_table *table, uint64_t address,
                                             size_t *place);

/* The variable that holds `address`, and how far into it that is; or NULL. */
const char *image_variable(const struct image *image, uint64_t address, uint64_t *offset);
/* Whether the address lies in a segment of data that can be written. */
bool image_is_variable(const struct image *image, uint64_t address);

/* The address at which the image exports a function or a variable, or 0. */
uint64_t image_export(const struct image *image, const char *name);
/* The function that the loader puts in the pointer at `slot`: its name, or NULL. If it is chosen
 * at run time and has no name, `*resolver` is the address of the function that chooses. */
const char *image_import(const struct image *image, uint64_t slot, uint64_t *resolver);

#endif
