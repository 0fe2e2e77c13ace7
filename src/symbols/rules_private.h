/* The unwinding thread's part of a module. */
#ifndef VIGIL_SYMBOLS_RULES_PRIVATE_H
#define VIGIL_SYMBOLS_RULES_PRIVATE_H

#include "symbols/dwarf/debug_data.h"
#include "symbols/elf/debug_file.h"
#include "symbols/elf/symbol_table.h"
#include "symbols/module_rules.h"
#include "unwind/code.h"

struct module_rules {
    Elf *elf;
    Dwarf_CFI *eh_frame;

    /* Loaded only when .eh_frame is not enough. */
    bool has_debug_frame, has_extents, has_symbols;
    struct debug_file separate;
    struct debug_data debug_frame;
    range_list extents;
    struct symbol_table symbols;

    /* Answers by address. */
    struct map rules, inferred, calls, frame_sizes, verdicts;
    struct arena arena;
};

/* As module_enter, but NULL also if the module cannot be unwound. */
struct module_rules *rules_enter(struct module *module, unsigned *guard);

/* These need the module entered. The code is empty if there is none. */
struct code rules_segment(const struct module *module, uint64_t address);
struct code rules_function(struct module *module, uint64_t address);

#endif
