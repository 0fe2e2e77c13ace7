/* The inside of a module. Two threads use it: one maps and unwinds, and one names. Each has its own
 * part, with its own handles into libelf and libdw, which are not safe to share. */
#ifndef VIGIL_SYMBOLS_MODULE_PRIVATE_H
#define VIGIL_SYMBOLS_MODULE_PRIVATE_H

#include "base/intern.h"
#include "runtime/runtime.h"
#include "symbols/elf/image.h"
#include "unwind/rules.h"

#include <stdatomic.h>

struct module {
    /* Fixed. */
    struct module_identity identity;
    struct module_set *set;
    struct image *image;           /* NULL for JIT code, and if the file could not be had */
    bool is_foreign;               /* The path is right only under the root of the first process. */
    pid_t first_pid;               /* The process in which it was first seen, or 0. */
    bool is_copy;                  /* The image came from a process's memory. */
    const struct runtime *runtime; /* NULL if it has none */
    void *code;                    /* that runtime's */

    atomic_bool damaged; /* The file changed under the image, which must not be read again. */

    size_t mappings; /* the unwinding thread's: how many regions of address spaces it fills */
    bool is_released;
    bool is_wanted;             /* It has been handed out, so its image must stay. */
    struct module_rules *rules; /* the unwinding thread's */
    struct module_names *names; /* the naming thread's */
};

struct module_set {
    /* The unwinding thread's. */
    ARRAY(struct module *) modules;
    struct intern_table keys; /* what mappings and files are known by */
    ARRAY(struct module *) by_key;
    struct arena arena;
    struct cached_rule *rule_cache;
    uint64_t last_version;

    struct debuginfod *debuginfod; /* the naming thread's */
    atomic_bool hurry;
};

/* NULL if the mapping holds JIT code. */
struct module *module_for_mapping(struct module_set *set, const struct code_mapping *mapping);
/* `parent` has the JIT code that a fork inherited, or is NULL. */
struct module *module_for_jit(struct module_set *set, pid_t pid, const struct module *parent);
/* What to subtract from an address in the mapping to get an ELF address. */
uint64_t module_bias(const struct module *module, const struct code_mapping *mapping);

/* Whether the image can be read; if so, the caller reads it and then calls module_leave, which
 * tells whether what was read can be believed. */
bool module_enter(struct module *module, unsigned *guard);
bool module_leave(struct module *module, unsigned guard);

void module_rules_free(struct module_rules *state);
void module_names_free(struct module_names *state);

#endif
