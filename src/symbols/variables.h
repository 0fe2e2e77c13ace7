/* Names for the addresses of a module's variables. For the naming thread. */
#ifndef VIGIL_SYMBOLS_VARIABLES_H
#define VIGIL_SYMBOLS_VARIABLES_H

#include "base/arena.h"
#include "symbols/names.h"

/* False if the address is not among its data. A place within a larger variable is named like
 * "server+0x40". The strings live in `arena`. */
bool module_variable_names(struct module *module, uint64_t elf_address, struct arena *arena,
                           struct names *names);

#endif
