/* What both plug-ins begin with. They run inside the profiled program: they never abort or print,
 * and wait only for a bounded time. */
#ifndef VIGIL_AGENT_GPU_PLUGIN_H
#define VIGIL_AGENT_GPU_PLUGIN_H

#include "agent/gpu/host.h"
#include "base/clock.h"

#define PLUGIN_EXPORT __attribute__((visibility("default")))

extern const struct gpu_host *host;

/* Finds the agent, and says that the plug-in is there. False in a process that inherited only the
 * variable that names the plug-in, or where no GPU profile is recorded. */
bool plugin_connect(enum plugin plugin);
void plugin_tell(enum gpu_news news, uint64_t id);
void plugin_name_device(uint32_t key, uint32_t ordinal, const char *name);
__attribute__((format(printf, 1, 2))) void plugin_warn(const char *format, ...);
/* A forked child inherits the runtime's state but none of its threads, and must not call it. */
bool plugin_is_forked(void);

#endif
