/* Names for code addresses. This can be slow (debug files, debuginfod), so one thread may use it
 * while another maps and unwinds with the same modules. */
#ifndef VIGIL_SYMBOLS_NAMES_H
#define VIGIL_SYMBOLS_NAMES_H

#include "symbols/module.h"

enum { NAMES_MAX_INLINED = 64 };

struct source_frame {
    const char *function;    /* demangled; `module+0xSTART` if there is no symbol */
    const char *system_name; /* as in the binary */
    const char *file;        /* "" if unknown */
    uint32_t line, start_line;
    const char *home; /* NULL, or as in a function_record */
};

/* What was found for a module. Recordings hold these values. */
enum name_quality {
    NAMES_UNREADABLE = 1, /* The file was gone, or was another build. */
    NAMES_EXPORTED = 2,   /* Stripped: only exported functions have names. */
    NAMES_SYMBOLS = 3,    /* A symbol table, but no lines. */
    NAMES_DEBUG = 4,
};

struct names {
    struct source_frame frames[NAMES_MAX_INLINED]; /* innermost inlined function first */
    size_t count;                                  /* at least 1 */
    bool named;                                    /* false for `module+0xSTART` */
    bool is_provisional; /* Ask again once the names are no longer pending. */
    enum name_quality quality;
    /* Something about this module that the user should hear, with the fix, or NULL. For example a
     * debug file from another build. */
    const char *problem;
};

/* The strings are valid until the next call. */
void module_names(struct module *module, uint64_t elf_address, struct names *names);

/* From any thread, for an address whose names were provisional. */
bool module_names_are_pending(struct module *module, uint64_t elf_address);

/* From any thread: abandons downloads now and later, so that naming ends soon. */
void module_set_hurry(struct module_set *set);

#endif
