#include "agent/real.h"

#include "agent/agent.h"

#include <dlfcn.h>
#include <link.h>

/* free's fast path calls through the table without a check. */
static void first_free(void *block)
{
    if (block && real_find())
        real.free(block);
}

struct real real = {.free = first_free};

bool real_find(void)
{
    static __thread volatile bool searching __attribute__((tls_model("initial-exec")));
    KEEP_ERRNO();

    if (real.found || searching)
        return real.found;
    searching = true;
#define FIND(name) real.name = (__typeof__(real.name))dlsym(RTLD_NEXT, #name);
    REAL_FUNCTIONS(FIND)
#undef FIND
    real.old_pthread_kill = dlvsym(RTLD_NEXT, "pthread_kill", OLDEST_GLIBC);
    searching = false;
    real.found = true;
    return true;
}

bool is_first_definition(const char *name, const void *function)
{
    void *first = dlsym(RTLD_DEFAULT, name);
    const ElfW(Sym) *symbol = NULL;
    Dl_info found;

    /* A program that is not position-independent has a stub in place of the function's address. */
    return first == function || (dladdr1(first, &found, (void **)&symbol, RTLD_DL_SYMENT) &&
                                 symbol && symbol->st_shndx == SHN_UNDEF);
}
