/* The agent's part in a GPU profile: it has the runtimes load the plug-ins, and carries their
 * messages. Each process sets the variables for itself, so they hold after an exec that cleared the
 * environment, and for a recording that the program starts. */
#include "agent/gpu/host.h"

#include "agent/stack.h"
#include "wire/preload.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static gpu_flush *_Atomic flushes[PLUGIN_LIMIT];

static uint32_t recording(void)
{
    const struct link *link = agent_link();
    KEEP_ERRNO();

    return link && link->gpu ? agent_image(link) : 0;
}

static bool wants_instructions(void)
{
    const struct link *link = agent_link();

    return link && (link->gpu & GPU_COUNT_INSTRUCTIONS);
}

static void send_call(enum plugin plugin, uint64_t id)
{
    struct machine_state state;
    struct stack_message *message;
    struct outgoing outgoing;
    KEEP_ERRNO();

    machine_state_here(&state);
    if (!recording() ||
        !(message = stack_message_begin(MESSAGE_GPU_CALL, &state, WAIT_IF_FULL, &outgoing)))
        return;
    message->gpu.plugin = plugin;
    message->gpu.id = id;
    stack_message_finish(message, &outgoing);
}

static void send_news(const struct gpu_message *news, const char *text)
{
    const size_t size = text ? strnlen(text, GPU_MAX_TEXT) : 0;
    struct gpu_message *message;
    struct outgoing outgoing;
    KEEP_ERRNO();

    if (!recording() ||
        !(message = message_begin(MESSAGE_GPU, sizeof *message, size, WAIT_IF_FULL, &outgoing)))
        return;
    memcpy(&message->head + 1, &news->head + 1, sizeof *news - sizeof news->head);
    memcpy(message + 1, text ? text : "", size);
    message_finish(&outgoing);
}

static void on_leaving(enum plugin plugin, gpu_flush *flush)
{
    flushes[plugin] = flush;
}

EXPORT const struct gpu_host vigil_gpu_host = {SHARED_MAGIC, recording, wants_instructions,
                                               send_call,    send_news, on_leaving};

void gpu_flush_plugins(bool is_abrupt)
{
    KEEP_ERRNO();

    for (size_t i = 0; i < PLUGIN_LIMIT; i++) {
        gpu_flush *flush = flushes[i];

        if (flush && recording())
            flush(is_abrupt);
    }
}

static bool find_plugin(const char *name, char path[PATH_MAX])
{
    const char *slash = strrchr(agent.path, '/');
    const size_t folder = slash ? (size_t)(slash + 1 - agent.path) : 0;

    if (folder + strlen(name) >= PATH_MAX)
        return false;
    stpcpy(mempcpy(path, agent.path, folder), name);
    return SYSTEM_CALL(ACCESS, AT_FDCWD, path, R_OK) == 0;
}

void gpu_invite_plugins(void)
{
    const char *layers = environment_value(environ, "OPENCL_LAYERS");
    const char *injected = environment_value(environ, "CUDA_INJECTION64_PATH");
    char path[PATH_MAX];

    /* Last, and so nearest to the program. ocl-icd 2.3.1 passes only the first on to children. */
    if (!(layers && strstr(layers, OPENCL_PLUGIN_NAME)) && find_plugin(OPENCL_PLUGIN_NAME, path))
        environment_set("OPENCL_LAYERS", layers, path);
    if (injected && *injected && !strstr(injected, CUDA_PLUGIN_NAME))
        send_news(&(struct gpu_message){.plugin = PLUGIN_CUDA, .news = GPU_WARNING},
                  "CUDA is not profiled, because CUDA_INJECTION64_PATH names another tool and the "
                  "driver loads only one. Unset it.");
    else if (find_plugin(CUDA_PLUGIN_NAME, path))
        environment_set("CUDA_INJECTION64_PATH", NULL, path);
}
