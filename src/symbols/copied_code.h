/* Code in anonymous memory that a program has copied from a file: onto huge pages in its own place,
 * or one function to anywhere. Only for the unwinding thread. */
#ifndef VIGIL_SYMBOLS_COPIED_CODE_H
#define VIGIL_SYMBOLS_COPIED_CODE_H

#include "symbols/module.h"
#include "symbols/ranges.h"

/* Whether the process has at `address` what the module would have there. */
bool copy_is_in_place(struct module *module, uint64_t bias, pid_t pid, uint64_t address);

/* Searches the module for a function of which `address` is in a whole copy. The range is the
 * copy's, and its value the bias. It is empty if there is none. */
struct address_range copy_of_function(struct module *module, pid_t pid, uint64_t address);

#endif
