#include "agent/gpu/plugin.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

const struct gpu_host *host;

static enum plugin this_plugin;
static pid_t owner;

bool plugin_connect(enum plugin plugin)
{
    /* By name, because a program may have opened the agent with RTLD_LOCAL. */
    void *agent = dlopen(AGENT_FILE_NAME ".1", RTLD_NOW | RTLD_NOLOAD);
    const struct gpu_host *found = agent ? dlsym(agent, GPU_HOST_SYMBOL) : NULL;

    if (!found)
        dlerror(); /* The program must not find it. */
    if (!found || found->magic != SHARED_MAGIC || !found->recording())
        return false;
    host = found;
    this_plugin = plugin;
    owner = getpid();
    plugin_tell(GPU_READY, 0);
    return true;
}

void plugin_tell(enum gpu_news news, uint64_t id)
{
    host->send(&(struct gpu_message){.plugin = this_plugin, .news = news, .id = id}, NULL);
}

void plugin_name_device(uint32_t key, uint32_t ordinal, const char *name)
{
    host->send(
        &(struct gpu_message){
            .plugin = this_plugin, .news = GPU_DEVICE, .id = key, .ordinal = ordinal},
        name);
}

void plugin_warn(const char *format, ...)
{
    char text[1024];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    host->send(&(struct gpu_message){.plugin = this_plugin, .news = GPU_WARNING}, text);
}

bool plugin_is_forked(void)
{
    return getpid() != owner;
}
