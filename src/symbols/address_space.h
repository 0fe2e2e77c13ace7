/* The code that one process image has mapped. For one thread only, with its module set. */
#ifndef VIGIL_SYMBOLS_ADDRESS_SPACE_H
#define VIGIL_SYMBOLS_ADDRESS_SPACE_H

#include "symbols/module.h"
#include "unwind/unwind.h"

struct address_space;

struct address_space *address_space_new(struct module_set *modules);
/* For the child of a fork. */
struct address_space *address_space_copy(const struct address_space *parent, pid_t child);
/* Before its module set is freed. */
void address_space_free(struct address_space *space);

/* Replaces whatever the mapping overlaps. It gets hold of the file at once, in case it is deleted
 * or replaced, but is quick: tables are read on first use. */
void address_space_map(struct address_space *space, const struct code_mapping *mapping);
/* Maps every executable line of the text of /proc/PID/maps. */
void address_space_map_text(struct address_space *space, pid_t pid, const char *maps);

/* Changes whenever an address may have changed its meaning. No two spaces share a value unless
 * their mappings are the same. */
uint64_t address_space_version(const struct address_space *space);

/* The module at `address` and the same place as an ELF address, or NULL. */
struct module *address_space_find(struct address_space *space, uint64_t address,
                                  uint64_t *elf_address);

/* Likewise for a module's variables. `*elf_address` is left alone if it is not one of those. */
struct module *address_space_find_variable(struct address_space *space, uint64_t address,
                                           uint64_t *elf_address);

/* The first module with that one of `runtimes`, or NULL. `bias` is added to its ELF addresses. */
struct module *address_space_runtime(const struct address_space *space, size_t index,
                                     uint64_t *bias);

const struct unwind_source *address_space_rules(struct address_space *space);
/* Why a stack is not whole, as words that follow "cut". The caller frees them. */
char *address_space_explain_cut(struct address_space *space, const struct unwound *unwound);

#endif
