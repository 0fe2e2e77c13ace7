#ifndef VIGIL_AGENT_LOADER_IMPORTS_H
#define VIGIL_AGENT_LOADER_IMPORTS_H

#include <stdbool.h>

/* False in a program without a libc, where the agent must touch nothing, errno included. */
__attribute__((visibility("hidden"))) bool imports_are_bound(void);

#endif
