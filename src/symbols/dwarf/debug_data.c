/* libdw is shown a small ELF file of its own, made of section headers only. Each wanted section's
 * data is then pointed at the image, or at memory that it was decompressed to. Sections that
 * names do not need (locations, macros, indexes) are never touched. */
#include "symbols/dwarf/debug_data.h"

#include <libdeflate.h>
#include <lzma.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

enum { COMPRESS_ZSTD = 2, MAX_MINI_DEBUG = 256 << 20, HUGE_PAGE = 2 << 20 };

static const char *const section_names[SECTION_LIMIT] = {
    ".debug_info",     ".debug_abbrev", ".debug_str",      ".debug_str_offsets",
    ".debug_aranges",  ".debug_line",   ".debug_line_str", ".debug_ranges",
    ".debug_rnglists", ".debug_addr",   ".debug_frame",
};
static const struct {
    enum debug_section first, last;
} wanted[] = {
    [DEBUG_FOR_NAMES] = {SECTION_INFO, SECTION_ADDR},
    [DEBUG_FOR_FRAMES] = {SECTION_FRAME, SECTION_FRAME},
};

struct outline {
    Elf64_Ehdr header;
    Elf64_Shdr sections[2 + SECTION_LIMIT];
    char names[256];
};

static const struct section *find_section(const struct image *image, const char *name)
{
    const struct section *section = image_section(image, name);
    char old_name[32];

    snprintf(old_name, sizeof old_name, ".z%s", name + 1);
    return section ? section : image_section(image, old_name);
}

bool image_has_debug(const struct image *image, const char *name)
{
    return image && find_section(image, name);
}

static uint8_t *allocate(struct debug_data *data, size_t size)
{
    uint8_t *bytes = image_allocate(size);

    if (!bytes)
        return NULL;
    if (size >= HUGE_PAGE) /* Page faults would cost as much as the decompression. */
        madvise(bytes, size, MADV_HUGEPAGE);
    ARRAY_PUSH(data->memory, (struct bytes){bytes, size});
    return bytes;
}

static struct bytes expand(struct debug_data *data, struct bytes packed, unsigned method,
                           uint64_t size)
{
    uint8_t *bytes = allocate(data, size);
    bool whole = false;

    if (bytes && method == COMPRESS_ZSTD) {
        whole = ZSTD_decompress(bytes, size, packed.data, packed.size) == size;
    } else if (bytes && method == ELFCOMPRESS_ZLIB) {
        struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();

        whole = inflater && libdeflate_zlib_decompress(inflater, packed.data, packed.size, bytes,
                                                       size, NULL) == LIBDEFLATE_SUCCESS;
        libdeflate_free_decompressor(inflater);
    }
    return whole ? (struct bytes){bytes, size} : (struct bytes){0};
}

struct bytes debug_data_content(struct debug_data *data, const struct image *image,
                                const char *name)
{
    const struct section *section = find_section(image, name);

    if (!section)
        return (struct bytes){0};

    const struct bytes bytes = section->bytes;

    if (section->name[1] == 'z')
        return expand(data, bytes_from(bytes, 12), ELFCOMPRESS_ZLIB, be64toh(bytes_u64(bytes, 4)));
    if (!(section->flags & SHF_COMPRESSED))
        return bytes;
    if (image->is_64_bit)
        return expand(data, bytes_from(bytes, sizeof(Elf64_Chdr)), bytes_u32(bytes, 0),
                      bytes_u64(bytes, offsetof(Elf64_Chdr, ch_size)));
    return expand(data, bytes_from(bytes, sizeof(Elf32_Chdr)), bytes_u32(bytes, 0),
                  bytes_u32(bytes, offsetof(Elf32_Chdr, ch_size)));
}

static void draw_outline(struct outline *outline)
{
    size_t used = 1;

    outline->header = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_DYN,
        .e_machine = NATIVE_ELF_MACHINE,
        .e_version = EV_CURRENT,
        .e_shoff = offsetof(struct outline, sections),
        .e_ehsize = sizeof(Elf64_Ehdr),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = 2 + SECTION_LIMIT,
        .e_shstrndx = 1,
    };
    outline->sections[1] = (Elf64_Shdr){.sh_type = SHT_STRTAB,
                                        .sh_offset = offsetof(struct outline, names),
                                        .sh_size = sizeof outline->names};
    for (size_t i = 0; i < SECTION_LIMIT; i++) {
        outline->sections[2 + i] = (Elf64_Shdr){
            .sh_name = (uint32_t)used, .sh_type = SHT_PROGBITS, .sh_size = 1, .sh_addralign = 1};
        memcpy(outline->names + used, section_names[i], strlen(section_names[i]) + 1);
        used += strlen(section_names[i]) + 1;
    }
}

bool debug_data_open_sections(struct debug_data *data)
{
    struct outline *outline = (struct outline *)allocate(data, sizeof *outline);

    if (outline) {
        draw_outline(outline);
        data->elf = elf_memory((char *)outline, sizeof *outline);
    }
    for (size_t i = 0; data->elf && i < SECTION_LIMIT; i++) {
        Elf_Data *section = elf_getdata(elf_getscn(data->elf, 2 + i), NULL);
        struct bytes content = data->sections[i];

        /* libdw hands out strings without checking that they end. */
        while ((i == SECTION_STR || i == SECTION_LINE_STR) && content.size &&
               content.data[content.size - 1])
            content.size--;
        if (section) {
            section->d_buf = (void *)content.data;
            section->d_size = content.size;
        }
    }
    data->dwarf = data->elf ? dwarf_begin_elf(data->elf, DWARF_C_READ, NULL) : NULL;
    if (!data->dwarf)
        debug_data_close(data);
    return data->dwarf;
}

bool debug_data_open(struct debug_data *data, const struct image *image, enum debug_purpose purpose)
{
    if (!image_has_debug(image, section_names[wanted[purpose].first]) &&
        !(purpose == DEBUG_FOR_NAMES && image_has_debug(image, ".debug_str")))
        return false;
    for (size_t i = wanted[purpose].first; i <= wanted[purpose].last; i++)
        data->sections[i] = debug_data_content(data, image, section_names[i]);
    return debug_data_open_sections(data);
}

void debug_data_close(struct debug_data *data)
{
    dwarf_end(data->dwarf);
    elf_end(data->elf);
    ARRAY_EACH (block, data->memory)
        munmap((void *)block->data, block->size);
    ARRAY_FREE(data->memory);
    *data = (struct debug_data){0};
}

void image_release_debug_pages(const struct image *image)
{
    const uintptr_t page = (uintptr_t)getpagesize();

    for (size_t i = 0; image->is_file && i < SECTION_FRAME; i++) {
        const struct section *section = image_section(image, section_names[i]);
        const uintptr_t start = section ? (uintptr_t)section->bytes.data : 0;

        if (section && section->bytes.size > HUGE_PAGE)
            madvise((void *)roundup(start, page), section->bytes.size - 2 * page, MADV_DONTNEED);
    }
}

struct image *image_mini_debug(const struct image *image)
{
    const struct section *section = image_section(image, ".gnu_debugdata");
    uint8_t *bytes = section ? image_allocate(MAX_MINI_DEBUG) : NULL;
    uint64_t memory_limit = MAX_MINI_DEBUG;
    size_t consumed = 0, size = 0;

    if (bytes &&
        lzma_stream_buffer_decode(&memory_limit, 0, NULL, section->bytes.data, &consumed,
                                  section->bytes.size, bytes, &size, MAX_MINI_DEBUG) != LZMA_OK)
        bytes[0] = 0;
    return image_adopt(bytes, MAX_MINI_DEBUG, 0); /* Pages past its end are never touched. */
}
