#include "agent/loader/imports.h"

/* The build makes each name of libvigil.imports weak, and lists them in AGENT_IMPORTS. */
__asm__(".pushsection .data.rel.ro, \"aw\"\n"
        ".balign 8\n"
        "imports_begin: .quad " AGENT_IMPORTS "\n"
        "imports_end:\n"
        ".popsection");

extern const void *const imports_begin[] __attribute__((visibility("hidden"))), *const imports_end[]
    __attribute__((visibility("hidden")));

bool imports_are_bound(void)
{
    for (const void *const *import = imports_begin; import < imports_end; import++)
        if (!*import)
            return false;
    return true;
}
