/* Stands in for the section headers of an image that has none: one copied from a process, or cut
 * by sstrip. The loader's own tables lead to the exported names and the unwind entries. */
#include "symbols/elf/image.h"

#include <dwarf.h>

static void add_section(struct image *image, const char *name, uint32_t type, uint64_t address,
                        uint64_t size)
{
    struct bytes bytes = image_at(image, address);

    bytes.size = address ? MIN(bytes.size, size) : 0;
    ARRAY_PUSH(image->sections,
               (struct section){name, bytes, address, bytes.size, SHF_ALLOC, type, 0});
}

/* glibc's loader relocates these entries in place. */
static uint64_t dynamic_address(const struct image *image, int64_t tag, uint64_t base)
{
    const uint64_t address = image_dynamic(image, tag);

    return address && !image_at(image, address).size ? address - base : address;
}

/* Only the hash table tells: the last chain ends at the last symbol. */
static uint64_t count_symbols(const struct image *image, uint64_t base)
{
    const uint64_t classic = dynamic_address(image, DT_HASH, base);

    if (classic)
        return bytes_u32(image_at(image, classic), 4);

    const struct bytes table = image_at(image, dynamic_address(image, DT_GNU_HASH, base));
    const uint64_t bucket_count = bytes_u32(table, 0), first = bytes_u32(table, 4);
    const struct bytes buckets = bytes_from(table, 16 + UINT64_C(8) * bytes_u32(table, 8));
    const struct bytes chains = bytes_from(buckets, 4 * bucket_count);
    uint64_t last = first;

    for (uint64_t i = 0; i < MIN(bucket_count, buckets.size / 4); i++)
        last = MAX(last, bytes_u32(buckets, 4 * i));
    while (4 * (last - first) < chains.size && !(bytes_u32(chains, 4 * (last - first)) & 1))
        last++;
    return last + 1;
}

void image_recover_sections(struct image *image, uint64_t base)
{
    image->sections.count = 0;
    /* First, since symbol tables link to section 0. */
    add_section(image, ".dynstr", SHT_STRTAB, dynamic_address(image, DT_STRTAB, base),
                image_dynamic(image, DT_STRSZ));
    add_section(image, ".dynsym", SHT_DYNSYM, dynamic_address(image, DT_SYMTAB, base),
                count_symbols(image, base) * sizeof(Elf64_Sym));
    ARRAY_EACH (segment, image->segments) {
        const struct bytes header = image_at(image, segment->p_vaddr);

        if (segment->p_type == PT_GNU_EH_FRAME && header.size >= 8 &&
            header.data[1] == (DW_EH_PE_pcrel | DW_EH_PE_sdata4))
            add_section(image, ".eh_frame", SHT_PROGBITS,
                        segment->p_vaddr + 4 + (uint64_t)(int32_t)bytes_u32(header, 4), UINT64_MAX);
    }
}
