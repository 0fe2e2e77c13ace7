/* A symbol names only the bytes that its size covers. One without a size, as assembly often
 * leaves, reaches to the next symbol or unwind entry, and only in a full table: among exported
 * names alone, the next function may well have no symbol. */
#include "symbols/elf/symbol_table.h"

static bool read_symbol(const struct image *image, const struct section *table, size_t index,
                        Elf64_Sym *symbol)
{
    Elf32_Sym small;

    if (image->is_64_bit)
        return bytes_read(table->bytes, index * sizeof *symbol, symbol, sizeof *symbol);
    if (!bytes_read(table->bytes, index * sizeof small, &small, sizeof small))
        return false;
    *symbol = (Elf64_Sym){small.st_name,  small.st_info,  small.st_other,
                          small.st_shndx, small.st_value, small.st_size};
    return true;
}

/* Cut to its last whole string, so that names need not be measured, which would read them all. */
static struct bytes strings_of(const struct image *image, const struct section *table)
{
    struct bytes strings = table->link < image->sections.count
                               ? image->sections.items[table->link].bytes
                               : (struct bytes){0};

    while (strings.size && strings.data[strings.size - 1])
        strings.size--;
    return strings;
}

static const char *name_of(struct bytes strings, const Elf64_Sym *symbol)
{
    return symbol->st_name && symbol->st_name < strings.size
               ? (const char *)strings.data + symbol->st_name
               : NULL;
}

static void add_section(struct symbol_table *table, const struct image *image,
                        const struct section *section)
{
    const struct bytes strings = strings_of(image, section);
    const char *file = NULL;
    Elf64_Sym symbol;

    for (size_t i = 1; read_symbol(image, section, i, &symbol); i++) {
        const unsigned type = ELF64_ST_TYPE(symbol.st_info);
        const bool is_function = type == STT_FUNC || type == STT_GNU_IFUNC;
        const struct section *home = symbol.st_shndx < image->sections.count
                                         ? &image->sections.items[symbol.st_shndx]
                                         : NULL;
        const bool in_code = home && home->flags & SHF_EXECINSTR;
        const char *name = name_of(strings, &symbol);
        const unsigned binding = ELF64_ST_BIND(symbol.st_info);

        if (type == STT_FILE)
            file = name;
        /* Arm marks where code and data begin with $x and $d. */
        if (!name || symbol.st_shndx == SHN_UNDEF || !symbol.st_value ||
            !(is_function || (type == STT_NOTYPE && in_code && *name != '$')))
            continue;
        ARRAY_PUSH(table->ranges,
                   (struct address_range){symbol.st_value, symbol.st_value + symbol.st_size,
                                          table->symbols.count});
        ARRAY_PUSH(
            table->symbols,
            (struct symbol){name, in_code ? home->address + home->size : 0,
                            binding == STB_LOCAL && symbol.st_other == STV_DEFAULT ? file : NULL,
                            binding != STB_LOCAL, binding == STB_WEAK, is_function});
        table->is_full |= section->type == SHT_SYMTAB;
    }
}

void symbol_table_add(struct symbol_table *table, const struct image *image)
{
    ARRAY_EACH (section, image->sections)
        if (section->type == SHT_SYMTAB || section->type == SHT_DYNSYM)
            add_section(table, image, section);
}

void symbol_table_free(struct symbol_table *table)
{
    ARRAY_FREE(table->ranges);
    ARRAY_FREE(table->symbols);
}

/* Lower is better: `read` before `__read` before `__GI___libc_read`, and `free` before `cfree`. */
static uint64_t rank(const struct symbol *symbol, const char *preferred)
{
    const size_t length = strcspn(symbol->name, "@");
    const bool is_preferred =
        preferred && strncmp(symbol->name, preferred, length) == 0 && !preferred[length];

    /* The vDSO's aliases would merge with the functions of libc that call them. */
    if (strncmp(symbol->name, "__vdso_", strlen("__vdso_")) == 0)
        return 0;
    return (uint64_t)!symbol->is_function << 48 | (uint64_t)!symbol->is_public << 40 |
           MIN(strspn(symbol->name, "_"), 3) << 32 | (is_preferred ? 0 : MIN(length, UINT32_MAX));
}

static const struct address_range *find_unsized(const struct symbol_table *table,
                                                const range_list *extents, uint64_t address)
{
    const size_t count = ranges_up_to(&table->ranges, address);
    const size_t extent_count = ranges_up_to(extents, address);
    const struct address_range *last = count ? &table->ranges.items[count - 1] : NULL;
    const struct address_range *extent = extent_count ? &extents->items[extent_count - 1] : NULL;

    if (!last || address >= table->symbols.items[last->value].limit)
        return NULL;
    for (size_t i = count; i-- > 0 && table->ranges.items[i].start == last->start;)
        if (table->ranges.items[i].end != last->start)
            return NULL;
    if (extent && extent->start > last->start)
        return NULL;
    return table->is_full || (extent && extent->start == last->start && address < extent->end)
               ? last
               : NULL;
}

const struct symbol *symbol_table_find(const struct symbol_table *table, const range_list *extents,
                                       uint64_t address, const char *preferred)
{
    const struct address_range *found = ranges_find(&table->ranges, address);
    const struct symbol *best = NULL;

    if (!found && !(found = find_unsized(table, extents, address)))
        return NULL;
    for (size_t i = ranges_up_to(&table->ranges, found->start);
         i-- > 0 && table->ranges.items[i].start == found->start;) {
        const struct address_range *alias = &table->ranges.items[i];
        const struct symbol *symbol = &table->symbols.items[alias->value];

        if ((address < alias->end || alias->end == found->end) &&
            (!best || rank(symbol, preferred) <= rank(best, preferred)))
            best = symbol;
    }
    return best;
}

const struct symbol *symbol_table_next_alias(const struct symbol_table *table, uint64_t address,
                                             size_t *place)
{
    const struct address_range *found = ranges_find(&table->ranges, address);

    for (size_t last = found ? ranges_up_to(&table->ranges, found->start) : 0; *place < last;) {
        const struct address_range *alias = &table->ranges.items[last - ++*place];

        if (alias->start != found->start)
            break;
        if (alias->end == found->end)
            return &table->symbols.items[alias->value];
    }
    return NULL;
}

const char *image_variable(const struct image *image, uint64_t address, uint64_t *offset)
{
    Elf64_Sym symbol;

    ARRAY_EACH (section, image->sections)
        for (size_t i = 1; (section->type == SHT_SYMTAB || section->type == SHT_DYNSYM) &&
                           read_symbol(image, section, i, &symbol);
             i++)
            if (ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT && symbol.st_shndx != SHN_UNDEF &&
                (*offset = address - symbol.st_value) < symbol.st_size)
                return name_of(strings_of(image, section), &symbol);
    return NULL;
}

bool image_is_variable(const struct image *image, uint64_t address)
{
    ARRAY_EACH (segment, image->segments)
        if (segment->p_type == PT_LOAD && (segment->p_flags & (PF_W | PF_X)) == PF_W &&
            address - segment->p_vaddr < segment->p_memsz)
            return true;
    return false;
}

uint64_t image_export(const struct image *image, const char *name)
{
    const struct section *table = image_section(image, ".dynsym");
    const struct bytes strings = table ? strings_of(image, table) : (struct bytes){0};
    Elf64_Sym symbol;

    for (size_t i = 1; table && read_symbol(image, table, i, &symbol); i++) {
        const char *own = name_of(strings, &symbol);

        if (own && symbol.st_shndx != SHN_UNDEF &&
            (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC ||
             ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT) &&
            strcmp(own, name) == 0)
            return symbol.st_value;
    }
    return 0;
}

const char *image_import(const struct image *image, uint64_t slot, uint64_t *resolver)
{
    const struct section *table = image_section(image, ".dynsym");
    Elf64_Rela entry;
    Elf64_Sym symbol;

    *resolver = 0;
    /* Backwards: the PLT's relocations come last, and data's may be many. */
    for (size_t i = image->sections.count; i-- > 0;) {
        const struct section *section = &image->sections.items[i];

        if (section->type != SHT_RELA || !(section->flags & SHF_ALLOC) || !image->is_64_bit)
            continue;
        for (size_t n = section->bytes.size / sizeof entry; n-- > 0;) {
            if (!bytes_read(section->bytes, n * sizeof entry, &entry, sizeof entry) ||
                entry.r_offset != slot)
                continue;
            if (ELF64_R_TYPE(entry.r_info) == RELOCATION_BY_RESOLVER)
                *resolver = (uint64_t)entry.r_addend;
            return table && read_symbol(image, table, ELF64_R_SYM(entry.r_info), &symbol)
                       ? name_of(strings_of(image, table), &symbol)
                       : NULL;
        }
    }
    return NULL;
}
