/* Counts the C++ operators of an allocator that has its own. */
#ifndef VIGIL_AGENT_HEAP_OPERATORS_H
#define VIGIL_AGENT_HEAP_OPERATORS_H

#include <link.h>
#include <stdbool.h>

#pragma GCC visibility push(hidden)

void operators_find(void);
/* For each module, once the loader has relocated it. */
void operators_redirect(const struct dl_phdr_info *module);
/* Whether a call from here is made by an operator that has counted the block already. */
bool is_counted_operator(const void *caller);

#pragma GCC visibility pop

#endif
