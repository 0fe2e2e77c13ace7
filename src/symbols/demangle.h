/* From the names in a binary to those in its source. Results live in `arena`. */
#ifndef VIGIL_SYMBOLS_DEMANGLE_H
#define VIGIL_SYMBOLS_DEMANGLE_H

#include "base/arena.h"

#include <stdbool.h>

bool is_mangled(const char *name);
/* Without its version, and without the suffix that marks a compiler's copy of a function. */
const char *plain_symbol(const char *name, struct arena *arena);
/* Qualified, without parameters or Rust's hash. A name that is not mangled stays as it is. */
const char *demangle(const char *name, struct arena *arena);

#endif
