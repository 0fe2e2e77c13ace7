/* Where a Go program's runtime keeps its goroutines. Only for the unwinding thread. */
#ifndef VIGIL_RUNTIME_GO_LAYOUT_H
#define VIGIL_RUNTIME_GO_LAYOUT_H

#include "runtime/go/table.h"

enum { GO_LARGEST_OFFSET = 1016 };

struct go_layout {
    /* The ELF addresses of allgptr, allglen, allm and waitReasonStrings. */
    uint64_t goroutines, goroutine_count, machines, reasons;
    uint64_t reason_count;
    /* Offsets in a g, and in the gobuf that is its `saved`. */
    uint64_t stack, machine, saved, call_sp, call_pc, status, id, reason, switches, start;
    uint64_t saved_sp, saved_pc;
    uint64_t size; /* of the part of a g that holds all of those */
    /* Offsets in an m. */
    uint64_t next_machine, tid, current;
};

/* What is kept for a module. The naming thread reads the table too. */
struct go_file {
    struct go_table table;
    struct go_layout layout;
    bool was_examined, has_layout;
    char name[256];
};

/* From the module's DWARF, which is read on first use. NULL if that lacks any part of it. */
const struct go_layout *module_go_layout(struct module *module);

/* The function at an ELF address, or the one that it wraps if the compiler made it for a `go`
 * statement. NULL outside Go code. Valid until the next call for this module. */
const char *module_go_function(struct module *module, uint64_t address);

#endif
