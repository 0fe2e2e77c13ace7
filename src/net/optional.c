#include "net/optional.h"

#include "base/array.h"

#include <dlfcn.h>

bool optional_load(const struct optional_library *library, struct error *error)
{
    const struct optional_function *function = library->functions;
    void *handle = NULL;

    for (size_t i = 0; i < COUNT(library->files) && library->files[i] && !handle; i++)
        handle = dlopen(library->files[i], RTLD_NOW | RTLD_LOCAL);
    for (void *found; handle && function->name && (found = dlsym(handle, function->name));
         function++)
        memcpy(function->pointer, &found, sizeof found);
    return !function->name || FAIL(error, "%s needs %s; install it (on Debian: apt install %s): %s",
                                   library->option, library->files[0], library->package, dlerror());
}
