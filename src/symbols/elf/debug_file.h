/* Finds a module's separate debug file, and checks that it comes from the same build. */
#ifndef VIGIL_SYMBOLS_ELF_DEBUG_FILE_H
#define VIGIL_SYMBOLS_ELF_DEBUG_FILE_H

#include "symbols/module_private.h"

/* The caller frees all three, each of which may be NULL. */
struct debug_file {
    struct image *image;
    char *path;
    char *mismatch; /* The path of a file that was found but belongs to another build. */
};

/* Only the naming thread may `download`. */
struct debug_file debug_file_find(const struct module *module, bool download);
/* The file that dwz made of what `image`, which lies at `path`, shares with others. */
struct debug_file debug_file_find_shared(const struct module *module, const struct image *image,
                                         const char *path);
/* The .dwp file of the module, or of its debug file at `path`. Its units have ids of their own. */
struct debug_file debug_file_find_package(const struct module *module, const char *path);
void debug_file_free(struct debug_file *file);

#endif
