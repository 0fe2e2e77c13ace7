/* Sanitizers and valgrind's checking tools watch every access, and have their own ideas about
 * threads and signals. Under them the agent stays dormant. */
#include "agent/agent.h"
#include "agent/loader/real.h"
#include "wire/preload.h"

#include <string.h>

extern char __asan_init[] __attribute__((weak)), __hwasan_init[] __attribute__((weak)),
    __lsan_init[] __attribute__((weak)), __msan_init[] __attribute__((weak)),
    __tsan_init[] __attribute__((weak));

/* The tools that only count, such as callgrind, preload nothing but valgrind's core. */
static bool has_valgrind_checker(void)
{
    const char *at = environment_value(environ, "LD_PRELOAD");

    while (at && (at = strstr(at, "/vgpreload_")))
        if (strncmp(at += strlen("/vgpreload_"), "core-", strlen("core-")) != 0)
            return true;
    return false;
}

bool checker_is_present(void)
{
    return __asan_init || __hwasan_init || __lsan_init || __msan_init || __tsan_init ||
           has_valgrind_checker();
}

typedef int module_visitor(struct dl_phdr_info *module, size_t size, void *context);

struct visit {
    module_visitor *visitor;
    void *context;
};

static int skip_agent(struct dl_phdr_info *module, size_t size, void *context)
{
    const struct visit *visit = context;

    return module_holds(module, (const void *)skip_agent)
               ? 0
               : visit->visitor(module, size, visit->context);
}

static int is_asan_calling(struct dl_phdr_info *module, size_t size, void *caller)
{
    (void)size;
    return module_holds(module, __asan_init) && module_holds(module, caller);
}

/* ASan refuses to start unless it is the first library in this list, so it is not shown the agent.
 * Its option to the same effect could be set only in place of the program's own options. */
__attribute__((noinline)) static int list_under_asan(module_visitor *visitor, void *context,
                                                     void *caller)
{
    if (!REAL(dl_iterate_phdr)(is_asan_calling, caller))
        return real.dl_iterate_phdr(visitor, context);
    return real.dl_iterate_phdr(skip_agent, &(struct visit){visitor, context});
}

/* It ends in a jump, because glibc picks the namespace by the return address. */
EXPORT int dl_iterate_phdr(module_visitor *visitor, void *context)
{
    return __asan_init ? list_under_asan(visitor, context, __builtin_return_address(0))
                       : REAL(dl_iterate_phdr)(visitor, context);
}
