/* From the names in a binary to those in its source. Results live in `arena`. */
#ifndef VIGIL_BASE_TEXT_DEMANGLE_H
#define VIGIL_BASE_TEXT_DEMANGLE_H

#include "base/arena.h"

#include <stdbool.h>

/* Comes before the name of each function of Vigil's that runs in a program. */
#define VIGIL_MARK "[vigil] "

bool is_mangled(const char *name);
/* Without its version, and without the suffix that marks a compiler's copy of a function. */
const char *plain_symbol(const char *name, struct arena *arena);
/* Qualified, without parameters or Rust's hash. A name that is not mangled stays as it is. */
const char *demangle(const char *name, struct arena *arena);
/* What that leaves out of a C++ function, as in "(int, char) const", or "". */
const char *demangle_parameters(const char *name, struct arena *arena);

#endif
