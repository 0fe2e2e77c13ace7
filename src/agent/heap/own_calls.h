/* Counts the calls that reach the allocator without passing the agent's exports. */
#ifndef VIGIL_AGENT_HEAP_OWN_CALLS_H
#define VIGIL_AGENT_HEAP_OWN_CALLS_H

#include <link.h>

#pragma GCC visibility push(hidden)

void own_calls_find(void);
/* For each module, once the loader has relocated it. */
void own_calls_redirect(const struct dl_phdr_info *module);

#pragma GCC visibility pop

#endif
