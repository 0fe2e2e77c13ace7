/* A mode that keeps the dynamic loader busy. */
#ifndef HOSTILE_LOADER_H
#define HOSTILE_LOADER_H

#include "work.h"

#include <dlfcn.h>
#include <stdatomic.h>

static atomic_bool stop_loading;

struct library {
    const char *file, *symbol;
};

static void *load_repeatedly(void *arg)
{
    const struct library *library = arg;

    for (size_t i = 0; !stop_loading; i++) {
        void *handle = dlopen(library->file, RTLD_NOW);

        if (!handle || !dlsym(handle, library->symbol))
            fail("%s", dlerror());
        churn_memory((size_t)16 << (i % 12));
        CHECK(dlclose(handle) == 0);
    }
    return NULL;
}

/* Two libraries, since a profiler may itself keep one of them loaded. */
static void mode_dlopen_loop(void)
{
    static struct library libraries[] = {{"libm.so.6", "cos"}, {"libz.so.1", "crc32"}};
    pthread_t threads[COUNT(libraries)];

    for (size_t i = 0; i < COUNT(threads); i++)
        threads[i] = start_thread(load_repeatedly, &libraries[i], 0);
    hold_and_work();
    stop_loading = 1;
    join_threads(threads, COUNT(threads));
}

#endif
