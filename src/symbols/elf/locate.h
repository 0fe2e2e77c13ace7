/* Gets hold of the file behind a mapping, wherever it now is. */
#ifndef VIGIL_SYMBOLS_ELF_LOCATE_H
#define VIGIL_SYMBOLS_ELF_LOCATE_H

#include "symbols/elf/image.h"

struct located {
    struct image *image; /* NULL if nothing was found that matches the mapping's identity */
    struct stat status;  /* zero for a copy from memory */
    bool is_foreign;     /* The path means another file, or none, to Vigil. */
    bool is_not_elf;     /* The file was found, but holds something else. */
};

/* `path` is the mapping's, less any " (deleted)". */
struct located locate_file(const struct code_mapping *mapping, const char *path);
struct image *locate_vdso(const struct code_mapping *mapping);

bool process_read(pid_t pid, uint64_t address, void *into, size_t size);

/* Parses the line of /proc/PID/maps at `*text` and moves past it; false at the end. The line is
 * changed in place, and the mapping's path points into it. */
bool maps_next(char **text, struct code_mapping *mapping, bool *executable);

#endif
