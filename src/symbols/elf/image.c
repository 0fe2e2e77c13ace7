/* The mapping is private and writable because libelf edits section headers in place. */
#include "symbols/elf/image.h"

#include "symbols/elf/guard.h"

#include <fcntl.h>
#include <libdeflate.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_SECTIONS = 1 << 20, MAX_SECTION_NAME = 64, FINGERPRINT_BYTES = 4096 };

int open_regular(const char *path, struct stat *status)
{
    if (stat(path, status) != 0 || !S_ISREG(status->st_mode))
        return -1;

    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

    if (fd >= 0 && (fstat(fd, status) != 0 || !S_ISREG(status->st_mode))) {
        close(fd);
        return -1;
    }
    return fd;
}

static struct bytes file_part(const struct image *image, uint64_t offset, uint64_t size)
{
    struct bytes part = bytes_from(image->file, offset);

    part.size = MIN(part.size, size);
    return part;
}

static void read_build_id(struct image *image, struct bytes notes, uint64_t alignment)
{
    const uint64_t unit = alignment == 8 ? 8 : 4;
    Elf64_Nhdr note;

    while (!image->build_id_size && bytes_read(notes, 0, &note, sizeof note) && note.n_namesz) {
        const uint64_t content = roundup(sizeof note + note.n_namesz, unit);
        const size_t size = MIN(note.n_descsz, BUILD_ID_MAX);

        if (note.n_type == NT_GNU_BUILD_ID && strcmp(bytes_text(notes, sizeof note), "GNU") == 0 &&
            bytes_read(notes, content, image->build_id, size))
            image->build_id_size = size;
        notes = bytes_from(notes, roundup(content + note.n_descsz, unit));
    }
}

static void read_sections(struct image *image, Elf *elf)
{
    size_t count, names;
    GElf_Shdr header;

    if (elf_getshdrnum(elf, &count) != 0 || count > MAX_SECTIONS ||
        elf_getshdrstrndx(elf, &names) != 0 || !gelf_getshdr(elf_getscn(elf, names), &header))
        return;

    const struct bytes strings = file_part(image, header.sh_offset, header.sh_size);

    for (size_t i = 0; i < count && gelf_getshdr(elf_getscn(elf, i), &header); i++) {
        const char *name = bytes_text(strings, header.sh_name);
        const struct section section = {
            arena_copy(&image->arena, name, strnlen(name, MAX_SECTION_NAME)),
            file_part(image, header.sh_offset, header.sh_type == SHT_NOBITS ? 0 : header.sh_size),
            header.sh_addr,
            header.sh_size,
            header.sh_flags,
            header.sh_type,
            header.sh_link,
        };

        ARRAY_PUSH(image->sections, section);
        if (section.type == SHT_NOTE)
            read_build_id(image, section.bytes, header.sh_addralign);
        if (section.flags & SHF_EXECINSTR && section.address)
            image->first_code = MIN(image->first_code, section.address);
    }
}

/* The first page holds the sizes of all segments and the build id. */
static uint64_t take_fingerprint(const struct image *image)
{
    const uint64_t headers = bytes_u64(image->file, offsetof(Elf64_Ehdr, e_shoff));
    const size_t size = MIN(image->file.size, FINGERPRINT_BYTES);

    return libdeflate_crc32(0, image->file.data, headers ? MIN(size, headers) : size);
}

static bool read_headers(struct image *image, uint64_t base)
{
    Elf *elf = elf_memory((char *)image->file.data, image->file.size);
    GElf_Ehdr header;
    GElf_Phdr segment;
    size_t count = 0;

    if (!gelf_getehdr(elf, &header) || header.e_ident[EI_DATA] != ELFDATA2LSB) {
        elf_end(elf);
        return false;
    }
    image->is_64_bit = header.e_ident[EI_CLASS] == ELFCLASS64;
    image->is_native = image->is_64_bit && header.e_machine == NATIVE_ELF_MACHINE;
    image->entry = header.e_entry;
    image->first_code = UINT64_MAX;
    elf_getphdrnum(elf, &count);
    for (int i = 0; i < (int)MIN(count, PN_XNUM) && gelf_getphdr(elf, i, &segment); i++) {
        ARRAY_PUSH(image->segments, segment);
        if (segment.p_type == PT_NOTE)
            read_build_id(image, file_part(image, segment.p_offset, segment.p_filesz),
                          segment.p_align);
    }
    read_sections(image, elf);
    elf_end(elf);
    if (image->first_code == UINT64_MAX)
        image->first_code = 1;
    if (image->sections.count <= 1 && image->is_64_bit)
        image_recover_sections(image, base);
    image->fingerprint = take_fingerprint(image);
    return true;
}

static void start_libelf(void)
{
    elf_version(EV_CURRENT);
}

struct image *image_adopt(uint8_t *bytes, size_t size, uint64_t base)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (!bytes)
        return NULL;
    pthread_once(&once, start_libelf);
    guard_install();

    struct image *image = NEW(struct image);
    const unsigned guard = guard_enter();

    image->file = (struct bytes){bytes, size};

    const bool valid = size >= sizeof(Elf64_Ehdr) && memcmp(bytes, ELFMAG, SELFMAG) == 0 &&
                       read_headers(image, base);

    if (guard_leave(guard) && valid)
        return image;
    image_free(image);
    return NULL;
}

static uint8_t *map_privately(int fd, size_t size)
{
    void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_NORESERVE | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);

    return bytes == MAP_FAILED ? NULL : bytes;
}

uint8_t *image_allocate(size_t size)
{
    return size <= IMAGE_MAX_EXPANDED ? map_privately(-1, size) : NULL;
}

struct image *image_open(const char *path, struct stat *status)
{
    const int fd = open_regular(path, status);

    if (fd < 0)
        return NULL;

    uint8_t *bytes = map_privately(fd, (size_t)status->st_size);

    close(fd);

    struct image *image = image_adopt(bytes, (size_t)status->st_size, 0);

    if (image)
        image->is_file = true;
    return image;
}

void image_free(struct image *image)
{
    if (!image)
        return;
    munmap((void *)image->file.data, image->file.size);
    ARRAY_FREE(image->segments);
    ARRAY_FREE(image->sections);
    arena_free(&image->arena);
    free(image);
}

bool image_is_intact(const struct image *image)
{
    const unsigned guard = guard_enter();
    const bool same = take_fingerprint(image) == image->fingerprint;

    return guard_leave(guard) && same;
}

bool image_has_build_id(const struct image *image, const uint8_t *id, size_t size)
{
    return image->build_id_size == MIN(size, BUILD_ID_MAX) &&
           memcmp(image->build_id, id, image->build_id_size) == 0;
}

void format_hex(const uint8_t *bytes, size_t size, char *text)
{
    *text = '\0';
    for (size_t i = 0; i < size; i++)
        snprintf(text + 2 * i, 3, "%02x", bytes[i]);
}

const struct section *image_section(const struct image *image, const char *name)
{
    ARRAY_EACH (section, image->sections)
        if (section->bytes.size && strcmp(section->name, name) == 0)
            return section;
    return NULL;
}

struct bytes image_at(const struct image *image, uint64_t address)
{
    ARRAY_EACH (segment, image->segments)
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
            return bytes_from(file_part(image, segment->p_offset, segment->p_filesz),
                              address - segment->p_vaddr);
    return (struct bytes){0};
}

uint64_t image_dynamic(const struct image *image, int64_t tag)
{
    ARRAY_EACH (segment, image->segments) {
        const struct bytes table = file_part(image, segment->p_offset, segment->p_filesz);
        Elf64_Dyn entry;

        if (segment->p_type != PT_DYNAMIC || !image->is_64_bit)
            continue;
        for (size_t at = 0; bytes_read(table, at, &entry, sizeof entry) && entry.d_tag != DT_NULL;
             at += sizeof entry)
            if (entry.d_tag == tag)
                return entry.d_un.d_val;
    }
    return 0;
}
