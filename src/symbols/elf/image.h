/* An ELF file in memory, with its segments and sections checked against its size. It holds no
 * descriptor and never changes, so any thread may read it, under the guard of guard.h. */
#ifndef VIGIL_SYMBOLS_ELF_IMAGE_H
#define VIGIL_SYMBOLS_ELF_IMAGE_H

#include "arch/registers.h"
#include "base/arena.h"
#include "base/array.h"
#include "symbols/module.h"

#include <gelf.h>
#include <sys/stat.h>

/* The most that a compressed section or a copied image may take in memory. */
#define IMAGE_MAX_EXPANDED (UINT64_C(4) << 30)

struct bytes {
    const uint8_t *data;
    size_t size;
};

struct section {
    const char *name;
    struct bytes bytes; /* empty if it takes no room in the file */
    uint64_t address, size, flags;
    uint32_t type, link;
};

struct image {
    struct bytes file;
    bool is_native; /* Of the architecture that can be unwound. */
    bool is_64_bit;
    bool is_file; /* Not a copy in memory. */
    uint64_t entry;
    uint64_t first_code; /* No function lies below this address. */
    uint8_t build_id[BUILD_ID_MAX];
    size_t build_id_size;
    ARRAY(GElf_Phdr) segments;
    ARRAY(struct section) sections;
    uint64_t fingerprint;
    struct arena arena;
};

/* Opens a path only if it is a regular file, since opening a FIFO or a device has effects. */
int open_regular(const char *path, struct stat *status);

/* All return NULL unless the bytes are ELF. */
struct image *image_open(const char *path, struct stat *status);
/* Takes over memory from image_allocate, also on failure. If the bytes come from a process, `base`
 * is where their first page lay. */
struct image *image_adopt(uint8_t *bytes, size_t size, uint64_t base);
uint8_t *image_allocate(size_t size);
void image_free(struct image *image);

/* False once the file has been overwritten in place. */
bool image_is_intact(const struct image *image);
bool image_has_build_id(const struct image *image, const uint8_t *id, size_t size);
/* `text` needs room for 2 * size + 1 characters. */
void format_hex(const uint8_t *bytes, size_t size, char *text);

/* NULL unless the section is there and has content. */
const struct section *image_section(const struct image *image, const char *name);
/* From `address` to the end of its segment; empty if the file has nothing there. */
struct bytes image_at(const struct image *image, uint64_t address);
/* The value of an entry of the dynamic section, or 0. */
uint64_t image_dynamic(const struct image *image, int64_t tag);

/* For a file without section headers: adds those that its segments point to. */
void image_recover_sections(struct image *image, uint64_t bias);

/* False if the value does not lie wholly inside `bytes`. */
static inline bool bytes_read(struct bytes bytes, uint64_t offset, void *value, size_t size)
{
    if (offset > bytes.size || size > bytes.size - offset || !bytes.data)
        return false;
    memcpy(value, bytes.data + offset, size);
    return true;
}

/* 0 if outside. */
static inline uint32_t bytes_u32(struct bytes bytes, uint64_t offset)
{
    uint32_t value = 0;

    bytes_read(bytes, offset, &value, sizeof value);
    return value;
}

static inline uint64_t bytes_u64(struct bytes bytes, uint64_t offset)
{
    uint64_t value = 0;

    bytes_read(bytes, offset, &value, sizeof value);
    return value;
}

static inline struct bytes bytes_from(struct bytes bytes, uint64_t offset)
{
    return offset < bytes.size ? (struct bytes){bytes.data + offset, bytes.size - offset}
                               : (struct bytes){0};
}

/* "" unless a whole string starts at `offset`. */
static inline const char *bytes_text(struct bytes bytes, uint64_t offset)
{
    return offset < bytes.size && memchr(bytes.data + offset, 0, bytes.size - offset)
               ? (const char *)bytes.data + offset
               : "";
}

#endif
