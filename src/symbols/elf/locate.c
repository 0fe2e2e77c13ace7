/* Tries each name that the file may have, and checks what it finds against the mapping's identity.
 * A file that no name leads to any more is pieced together from the process's memory. */
#include "symbols/elf/locate.h"

#include "base/file.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

enum { MAX_MAPS_TEXT = 64 << 20, MAX_COPIED = 512 << 20, MAX_VDSO = 1 << 20 };

bool process_read(pid_t pid, uint64_t address, void *into, size_t size)
{
    const struct iovec local = {into, size}, remote = {(void *)address, size};

    return pid > 0 && process_vm_readv(pid, &local, 1, &remote, 1, 0) == (ssize_t)size;
}

bool maps_next(char **text, struct code_mapping *mapping, bool *executable)
{
    for (char *line; (line = strsep(text, "\n"));) {
        char access[5];
        unsigned major, minor;
        int length = 0;

        *mapping = (struct code_mapping){0};
        if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n",
                   &mapping->start, &mapping->end, access, &mapping->offset, &major, &minor,
                   &mapping->inode, &length) != 7)
            continue;
        mapping->device = makedev(major, minor);
        mapping->path = line + length;
        *executable = strchr(access, 'x') != NULL;
        return true;
    }
    return false;
}

static char *read_maps(pid_t pid, struct buffer *into)
{
    char path[64] = "/proc/self/maps";

    if (pid)
        snprintf(path, sizeof path, "/proc/%d/maps", pid);
    return file_read(path, MAX_MAPS_TEXT, into, NULL) ? buffer_text(into) : NULL;
}

static bool same_file(const struct code_mapping *mapping, uint64_t device, uint64_t inode)
{
    return mapping->inode == inode && (!mapping->device || mapping->device == device);
}

/* On overlayfs and btrfs, stat gives other numbers than a mapping of the same file shows. Vigil's
 * own mapping of the file shows comparable ones. */
static bool is_mapped_alike(const struct code_mapping *mapping, const struct image *image)
{
    struct buffer buffer = {0};
    struct code_mapping own;
    bool executable, alike = false;

    for (char *text = read_maps(0, &buffer); maps_next(&text, &own, &executable);)
        if ((uintptr_t)image->file.data - own.start < own.end - own.start)
            alike = same_file(mapping, own.device, own.inode);
    buffer_free(&buffer);
    return alike;
}

static bool try_path(const struct code_mapping *mapping, const char *path, struct located *found)
{
    struct stat status = {0};
    struct image *image = image_open(path, &status);
    bool matches = !mapping->inode || same_file(mapping, status.st_dev, status.st_ino);

    if (!image) {
        found->is_not_elf |= matches && !mapping->build_id_size && S_ISREG(status.st_mode) &&
                             access(path, R_OK) == 0;
        return false;
    }
    if (mapping->build_id_size)
        matches = image_has_build_id(image, mapping->build_id, mapping->build_id_size);
    else
        matches = matches || is_mapped_alike(mapping, image);
    if (!matches) {
        image_free(image);
        return false;
    }
    found->image = image;
    found->status = status;
    return true;
}

/* Each piece of the file that the process has mapped goes back to its offset. */
static struct image *copy_from_process(const struct code_mapping *mapping)
{
    ARRAY(struct code_mapping) pieces = {0};
    struct buffer buffer = {0};
    struct code_mapping line, anchor = {0};
    uint64_t size = 0, base = 0;
    bool executable;

    for (char *text = read_maps(mapping->pid, &buffer); maps_next(&text, &line, &executable);) {
        ARRAY_PUSH(pieces, line);
        if (line.start <= mapping->start && mapping->start < line.end &&
            (mapping->build_id_size || line.inode == mapping->inode))
            anchor = line;
    }
    ARRAY_EACH (piece, pieces)
        if (anchor.inode && same_file(&anchor, piece->device, piece->inode))
            size = MAX(size, piece->offset + (piece->end - piece->start));

    uint8_t *bytes = size && size <= MAX_COPIED ? image_allocate(size) : NULL;

    /* Backwards, so that read-only pieces win where pages are mapped twice. */
    for (size_t i = pieces.count; bytes && i-- > 0;) {
        const struct code_mapping *piece = &pieces.items[i];

        if (same_file(&anchor, piece->device, piece->inode) &&
            process_read(mapping->pid, piece->start, bytes + piece->offset,
                         piece->end - piece->start) &&
            piece->offset == 0)
            base = piece->start;
    }
    ARRAY_FREE(pieces);
    buffer_free(&buffer);
    if (bytes && bytes[EI_CLASS] == ELFCLASS64) {
        Elf64_Ehdr *header = (Elf64_Ehdr *)bytes;

        header->e_shoff = header->e_shnum = header->e_shstrndx = 0; /* They are never mapped. */
    }

    struct image *image = image_adopt(bytes, size, base);

    if (image && mapping->build_id_size &&
        !image_has_build_id(image, mapping->build_id, mapping->build_id_size)) {
        image_free(image);
        return NULL;
    }
    return image;
}

struct located locate_file(const struct code_mapping *mapping, const char *path)
{
    const bool has_identity = mapping->inode || mapping->build_id_size;
    const pid_t pid = mapping->pid;
    struct located found = {0};
    char other[PATH_MAX + 64];

    /* With an identity to check, the cheapest name goes first; without, the surest. */
    if ((has_identity || !pid) && try_path(mapping, path, &found))
        return found;
    if (!pid)
        return found;
    found.is_foreign = has_identity;
    snprintf(other, sizeof other, "/proc/%d/root%s", pid, path);
    if (try_path(mapping, other, &found))
        return found;
    if (!has_identity) {
        try_path(mapping, path, &found);
        return found;
    }
    snprintf(other, sizeof other, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start,
             mapping->end);
    if (try_path(mapping, other, &found))
        return found;
    snprintf(other, sizeof other, "/proc/%d/exe", pid);
    if (!try_path(mapping, other, &found) && !found.is_not_elf)
        found.image = copy_from_process(mapping);
    return found;
}

/* The kernel gives every 64-bit process the same vDSO, so Vigil's own serves after the process
 * has ended. A 32-bit process has another, which lies below 4 GiB. */
struct image *locate_vdso(const struct code_mapping *mapping)
{
    const Elf64_Ehdr *own = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);

    if (own && mapping->start > UINT32_MAX) {
        const size_t size = own->e_shoff + (size_t)own->e_shnum * own->e_shentsize;
        uint8_t *bytes = image_allocate(size);

        return bytes ? image_adopt(memcpy(bytes, own, size), size, 0) : NULL;
    }

    const size_t size = MIN(mapping->end - mapping->start, MAX_VDSO);
    uint8_t *bytes = image_allocate(size);

    if (bytes)
        process_read(mapping->pid, mapping->start, bytes, size);
    return image_adopt(bytes, size, 0);
}
