#include "symbols/variables.h"

#include "base/file.h"
#include "base/text/demangle.h"
#include "symbols/elf/debug_file.h"
#include "symbols/elf/symbol_table.h"

#include <inttypes.h>

/* NULL if no symbol covers the address. */
static char *find_name(struct module *module, uint64_t address, struct arena *arena)
{
    struct debug_file separate = {0};
    uint64_t offset = 0;
    const char *symbol = image_variable(module->image, address, &offset);
    char *name = NULL;

    if (!symbol && (separate = debug_file_find(module, false)).image)
        symbol = image_variable(separate.image, address, &offset);
    if (symbol) {
        symbol = demangle(plain_symbol(symbol, arena), arena);
        name = offset ? xasprintf("%s+0x%" PRIx64, symbol, offset) : xstrdup(symbol);
    }
    debug_file_free(&separate);
    return name;
}

bool module_variable_names(struct module *module, uint64_t elf_address, struct arena *arena,
                           struct names *names)
{
    unsigned guard;

    if (!module->image || !image_is_variable(module->image, elf_address) ||
        !module_enter(module, &guard))
        return false;

    char *name = find_name(module, elf_address, arena);
    const bool is_named = module_leave(module, guard) && name;

    if (!is_named) {
        free(name);
        name = xasprintf("%s+0x%" PRIx64, path_last_part(module->identity.path), elf_address);
    }

    const char *kept = arena_copy(arena, name, strlen(name));

    *names = (struct names){{{kept, kept, ""}}, 1, is_named};
    free(name);
    return true;
}
