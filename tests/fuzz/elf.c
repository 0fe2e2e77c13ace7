/* An ELF file that a program has mapped: its symbols, lines and unwind tables. What follows
 * PACKAGE in the input is the .dwp file beside it. */
#include "fuzz.h"

#include "symbols/address_space.h"
#include "symbols/names.h"

enum { BASE = 0x400000, STACK = 0x10000, CODE_START = 0x200, CODE_END = 0x600, STEP = 23 };

#define PACKAGE "\n.dwp\n"

static void ask(struct address_space *space, uint64_t address, bool unwinds)
{
    static struct names names;
    static struct unwound unwound;
    const uint64_t words[] = {address + 1, STACK + 16, address + 5, address + 9, 0, address + 2};
    const struct registers registers = {
        {[REGISTER_PC] = address, [REGISTER_SP] = STACK, [REGISTER_FP] = STACK + 8},
        address % 2 ? UINT32_MAX : 0};
    uint64_t elf_address;
    struct module *module = address_space_find(space, address, &elf_address);

    if (unwinds)
        unwind(address_space_rules(space), &registers,
               &(struct stack_copy){STACK, (const uint8_t *)words, sizeof words}, &unwound);
    if (!module)
        return;
    memset(&names, 1, sizeof names);
    module_names(module, elf_address, &names);
    REQUIRE(names.count >= 1 && names.count <= NAMES_MAX_INLINED);
    for (size_t i = 0; i < names.count; i++)
        REQUIRE(names.frames[i].function && names.frames[i].file &&
                (!names.frames[i].home || *names.frames[i].home));
}

static char *saved(const char *suffix, const void *data, size_t size)
{
    char *path = xasprintf("elf-%d%s", getpid(), suffix);
    FILE *file = fopen(path, "we");

    REQUIRE(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);

    char *whole = realpath(path, NULL);

    free(path);
    return whole;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uint8_t *mark = memmem(data, size, PACKAGE, strlen(PACKAGE));
    const uint8_t *rest = mark ? mark + strlen(PACKAGE) : data + size;
    char *path = saved("", data, mark ? (size_t)(mark - data) : size);
    char *package = saved(".dwp", rest, size - (size_t)(rest - data));
    struct module_set *modules = module_set_new();
    struct address_space *space = address_space_new(modules);

    address_space_map(space, &(struct code_mapping){0, BASE, BASE + 0x10000, 0, path});
    for (uint64_t offset = CODE_START; offset < CODE_END; offset += STEP)
        ask(space, BASE + offset, !mark);
    address_space_free(space);
    module_set_free(modules);
    unlink(path);
    unlink(package);
    free(path);
    free(package);
    return 0;
}
