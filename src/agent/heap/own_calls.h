/* Counts the calls that reach the allocator without passing the agent's exports. */
#ifndef VIGIL_AGENT_HEAP_OWN_CALLS_H
#define VIGIL_AGENT_HEAP_OWN_CALLS_H

#include <link.h>

#pragma GCC visibility push(hidden)

void own_calls_find(void);
/* For each module, once the loader has relocated it. */
void own_calls_redirect(const struct dl_phdr_info *module);

/* arenas.c: these come before each call of jemalloc's mallctl and mallctlbymib. */
void arenas_prepare(void);
void arenas_before_name(const char *name);
void arenas_before_path(const size_t *parts, size_t length);

#pragma GCC visibility pop

#endif
