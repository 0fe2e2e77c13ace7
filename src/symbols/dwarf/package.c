/* The index gives each unit's part of each section. Those parts, with the program's addresses from
 * where the unit's begin, are shown to libdw as a file with one unit. */
#include "symbols/dwarf/package.h"

#include <dwarf.h>

enum { HEADER_SIZE = 16, MOST_COLUMNS = 16 };

static const struct {
    const char *name;
    enum debug_section section;
    uint32_t column; /* its number in the index, or 0 if units share it */
} parts[] = {
    {".debug_info.dwo", SECTION_INFO, DW_SECT_INFO},
    {".debug_abbrev.dwo", SECTION_ABBREV, DW_SECT_ABBREV},
    {".debug_str.dwo", SECTION_STR, 0},
    {".debug_str_offsets.dwo", SECTION_STR_OFFSETS, DW_SECT_STR_OFFSETS},
    {".debug_rnglists.dwo", SECTION_RNGLISTS, DW_SECT_RNGLISTS},
};

struct dwarf_package {
    const struct debug_data *program;
    struct debug_data memory;
    struct bytes index, sections[COUNT(parts)];
    ARRAY(struct debug_data) units;
};

struct dwarf_package *dwarf_package_new(const struct image *image, const struct debug_data *program)
{
    struct dwarf_package *package = NEW(struct dwarf_package);

    package->program = program;
    package->index = debug_data_content(&package->memory, image, ".debug_cu_index");
    for (size_t i = 0; i < COUNT(parts); i++)
        package->sections[i] = debug_data_content(&package->memory, image, parts[i].name);
    return package;
}

void dwarf_package_free(struct dwarf_package *package)
{
    if (!package)
        return;
    ARRAY_EACH (unit, package->units)
        debug_data_close(unit);
    ARRAY_FREE(package->units);
    debug_data_close(&package->memory);
    free(package);
}

/* Rows count from 1. The table is hashed as section 7.3.5 of DWARF 5 says. */
static uint64_t find_row(struct bytes index, uint64_t id)
{
    const uint64_t slots = MIN(bytes_u32(index, 12), index.size), mask = slots - 1;

    for (uint64_t tried = 0, slot = id & mask; tried < slots;
         tried++, slot = (slot + (id >> 32 | 1)) & mask) {
        const uint32_t row = bytes_u32(index, HEADER_SIZE + 8 * slots + 4 * slot);

        if (!row || bytes_u64(index, HEADER_SIZE + 8 * slot) == id)
            return row;
    }
    return 0;
}

static struct bytes cut_part(struct bytes index, uint64_t row, uint32_t column, struct bytes whole)
{
    const uint64_t columns = MIN(bytes_u32(index, 4), MOST_COLUMNS), units = bytes_u32(index, 8);
    const uint64_t heads = HEADER_SIZE + 12 * (uint64_t)bytes_u32(index, 12);

    for (uint64_t i = 0; i < columns; i++)
        if (bytes_u32(index, heads + 4 * i) == column) {
            const uint64_t cell = heads + 4 * (row * columns + i);
            const struct bytes part = bytes_from(whole, bytes_u32(index, cell));

            return (struct bytes){part.data,
                                  MIN(part.size, bytes_u32(index, cell + 4 * units * columns))};
        }
    return (struct bytes){0};
}

static uint64_t base_of(Dwarf_Die *skeleton, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word base;

    return dwarf_formudata(dwarf_attr(skeleton, name, &attribute), &base) == 0 ? base : 0;
}

bool dwarf_package_unit(struct dwarf_package *package, Dwarf_Die *skeleton, Dwarf_Die *unit)
{
    const struct bytes *own = package->program->sections;
    struct debug_data data = {0};
    Dwarf_Half version;
    Dwarf_CU *first;
    uint64_t id = 0;

    dwarf_cu_info(skeleton->cu, &version, NULL, NULL, NULL, &id, NULL, NULL);

    const uint64_t row = find_row(package->index, id);

    if (!row)
        return false;
    for (size_t i = 0; i < COUNT(parts); i++)
        data.sections[parts[i].section] =
            parts[i].column ? cut_part(package->index, row, parts[i].column, package->sections[i])
                            : package->sections[i];
    data.sections[SECTION_ADDR] = bytes_from(
        own[SECTION_ADDR], base_of(skeleton, version < 5 ? DW_AT_GNU_addr_base : DW_AT_addr_base));
    data.sections[SECTION_RANGES] =
        bytes_from(own[SECTION_RANGES], base_of(skeleton, DW_AT_GNU_ranges_base));
    if (!debug_data_open_sections(&data))
        return false;
    ARRAY_PUSH(package->units, data);
    return dwarf_get_units(data.dwarf, NULL, &first, NULL, NULL, unit, NULL) == 0;
}
