/* by_name [LIBRARY]: `held` keeps a block of 1,000 bytes and `released` none, for each way of
 * asking dlsym for the allocator's calls. With LIBRARY, which is this file again, that does the
 * asking. */
#define _GNU_SOURCE
#include "burn.h"

#include <dlfcn.h>

#ifdef JEMALLOC
#define ALLOCATOR "libjemalloc.so.2"
#define NEW "mallocx"
#define DELETE "dallocx"
#else
#define ALLOCATOR "libc.so.6"
#define NEW "malloc"
#define DELETE "free"
#endif

static void *volatile kept;

static NAMED void held(void *handle)
{
    void *(*new)(size_t, int) = dlsym(handle, NEW);

    CHECK(new && !dlerror());
    kept = new (1000, 0);
}

static NAMED void released(void *handle)
{
    void (*delete)(void *, int) = dlsym(handle, DELETE);

    delete (kept = malloc(1000), 0);
    KEEP_FRAME();
}

void use(void)
{
    void *const handles[] = {dlopen(ALLOCATOR, RTLD_LAZY), RTLD_DEFAULT, RTLD_NEXT};

    for (size_t i = 0; i < sizeof handles / sizeof *handles; i++) {
        held(handles[i]);
        released(handles[i]);
    }
}

int main(int argc, char **argv)
{
    void *library = argc > 1 ? dlopen(argv[1], RTLD_LAZY) : NULL;

    /* From the agent, the next execve would be libc's. */
    CHECK(dlsym(RTLD_NEXT, "execve") == dlsym(RTLD_DEFAULT, "execve"));
    CHECK(!dlsym(RTLD_NEXT, "absent") && dlerror());
    (library ? (void (*)(void))dlsym(library, "use") : use)();
    return 0;
}
