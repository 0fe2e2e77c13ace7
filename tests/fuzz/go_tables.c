/* Go's pc tables. The input is a whole segment, since a real Go program is too large to mutate. */
#include "fuzz.h"

#include "runtime/go/table.h"

enum { BASE = 0x1000, CODE_SIZE = 96 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct names names;
    const struct bytes all = {data, size};
    GElf_Phdr segment = {PT_LOAD, .p_vaddr = BASE, .p_filesz = size};
    struct section sections[] = {
        {size % 2 ? ".gopclntab" : ".go.buildinfo", all, BASE, size},
        {".data.rel.ro", all, BASE, size},
        {".noptrdata", all, BASE, size},
        {".rela.dyn", all, BASE, size},
    };
    const struct image image = {all, .is_native = true, .segments = {&segment, 1},
                                .sections = {sections, COUNT(sections)}};
    struct go_table table = {0};
    struct rule rule;

    go_table_open(&table, &image);
    for (uint64_t offset = 0; offset < CODE_SIZE; offset += 3) {
        const uint64_t address = table.text + offset;

        go_table_rule(&table, address, &rule);
        REQUIRE(strlen(go_table_unwrapped(&table, address)) <= size);
        if (!go_table_names(&table, address, &names))
            continue;
        REQUIRE(names.count >= 1 && names.count <= NAMES_MAX_INLINED);
        for (size_t i = 0; i < names.count; i++)
            REQUIRE(strlen(names.frames[i].function) < size && strlen(names.frames[i].file) < size);
    }
    return 0;
}
