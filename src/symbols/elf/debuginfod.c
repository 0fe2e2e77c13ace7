/* libdebuginfod brings curl and TLS with it, so it is loaded only when a server is named. */
#include "symbols/elf/debuginfod.h"

#include "base/file.h"

#include <dlfcn.h>
#include <errno.h>
#include <unistd.h>

struct debuginfod {
    void *handle; /* libdebuginfod's client */
    int (*find)(void *handle, const unsigned char *build_id, int size, char **path);
    void (*end)(void *handle);
    const char *problem;
};

static _Thread_local const atomic_bool *current_hurry;
static _Thread_local bool was_offered; /* A server began to send the file. */

static int should_stop(void *handle, long done, long total)
{
    (void)handle, (void)done;
    was_offered |= total > 0;
    return *current_hurry;
}

static struct debuginfod *start_client(void)
{
    struct debuginfod *client = NEW(struct debuginfod);
    void *library = dlopen("libdebuginfod.so.1", RTLD_LAZY);

    if (!library) {
        client->problem =
            "DEBUGINFOD_URLS is set but its library is missing: install libdebuginfod1";
        return client;
    }

    void *(*begin)(void) = dlsym(library, "debuginfod_begin");
    void (*on_progress)(void *, int (*)(void *, long, long)) =
        dlsym(library, "debuginfod_set_progressfn");

    client->find = dlsym(library, "debuginfod_find_debuginfo");
    client->end = dlsym(library, "debuginfod_end");
    if (begin && on_progress && client->find && client->end && (client->handle = begin()))
        on_progress(client->handle, should_stop);
    return client;
}

/* By the client's documented rules. It has no call that tells. */
static char *cache_folder(void)
{
    const char *chosen = getenv("DEBUGINFOD_CACHE_PATH"), *caches = getenv("XDG_CACHE_HOME");
    const char *home = getenv("HOME") ? getenv("HOME") : "";
    char *old = xasprintf("%s/.debuginfod_client_cache", home);

    if (!chosen && is_folder(old))
        return old;
    free(old);
    return chosen              ? xstrdup(chosen)
           : caches && *caches ? xasprintf("%s/debuginfod_client", caches)
                               : xasprintf("%s/.cache/debuginfod_client", home);
}

/* elfutils 0.188 takes a download that was cut short for "not found", and caches that for ten
 * minutes as an empty file. */
static void forget_miss(struct bytes build_id)
{
    char hex[2 * BUILD_ID_MAX + 1], *folder = cache_folder();
    struct stat status;

    format_hex(build_id.data, MIN(build_id.size, BUILD_ID_MAX), hex);

    char *path = xasprintf("%s/%s/debuginfo", folder, hex);

    if (lstat(path, &status) == 0 && S_ISREG(status.st_mode) && !status.st_size)
        unlink(path);
    free(path);
    free(folder);
}

char *debuginfod_fetch(struct debuginfod **client, struct bytes build_id, const atomic_bool *hurry)
{
    const char *servers = getenv("DEBUGINFOD_URLS");
    char *path = NULL;

    if (!servers || !servers[strspn(servers, " ")] || *hurry)
        return NULL;
    if (!*client)
        *client = start_client();
    if ((*client)->problem || !(*client)->handle)
        return NULL;
    current_hurry = hurry;
    was_offered = false;

    const int fd = (*client)->find((*client)->handle, build_id.data, (int)build_id.size, &path);

    /* Each further module would wait for the same failure. */
    if (fd == -ETIME || fd == -ECONNREFUSED || fd == -EHOSTUNREACH)
        (*client)->problem = "no debuginfod server answered: check DEBUGINFOD_URLS, or unset it";
    if (fd < 0 && (*hurry || was_offered))
        forget_miss(build_id);
    if (fd < 0)
        return NULL;
    close(fd);
    return path;
}

const char *debuginfod_problem(const struct debuginfod *client)
{
    return client ? client->problem : NULL;
}

void debuginfod_free(struct debuginfod *client)
{
    if (client && client->handle)
        client->end(client->handle);
    free(client);
}
