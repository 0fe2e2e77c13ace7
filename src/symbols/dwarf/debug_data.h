/* Opens an image's DWARF for libdw, which by itself would decompress every section at once. */
#ifndef VIGIL_SYMBOLS_DWARF_DEBUG_DATA_H
#define VIGIL_SYMBOLS_DWARF_DEBUG_DATA_H

#include "symbols/elf/image.h"

#include <elfutils/libdw.h>

enum debug_section {
    SECTION_INFO,
    SECTION_ABBREV,
    SECTION_STR,
    SECTION_STR_OFFSETS,
    SECTION_ARANGES,
    SECTION_LINE,
    SECTION_LINE_STR,
    SECTION_RANGES,
    SECTION_RNGLISTS,
    SECTION_ADDR,
    SECTION_FRAME,
    SECTION_LIMIT
};

/* Zeroed, it is closed. */
struct debug_data {
    Dwarf *dwarf;
    Elf *elf;
    struct bytes sections[SECTION_LIMIT]; /* those that were asked for */
    ARRAY(struct bytes) memory; /* decompressed sections, and the headers that libelf edits */
};

enum debug_purpose { DEBUG_FOR_NAMES, DEBUG_FOR_FRAMES };

/* `name` is as ".debug_info"; the old ".zdebug_info" counts too. */
bool image_has_debug(const struct image *image, const char *name);

/* False if the image has nothing for that purpose. It must outlive the data. */
bool debug_data_open(struct debug_data *data, const struct image *image,
                     enum debug_purpose purpose);
/* The same for `sections` that the caller has filled in. */
bool debug_data_open_sections(struct debug_data *data);
/* A section's bytes, which `data` holds if they were compressed. Empty if there are none. */
struct bytes debug_data_content(struct debug_data *data, const struct image *image,
                                const char *name);
void debug_data_close(struct debug_data *data);
/* Unmaps the pages of debug data that have been read from a file. They come back when touched. */
void image_release_debug_pages(const struct image *image);

/* The ELF file inside .gnu_debugdata (MiniDebugInfo), or NULL. */
struct image *image_mini_debug(const struct image *image);

#endif
