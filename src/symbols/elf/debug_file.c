/* The places are gdb's: by build id under each debug root, then by the name in .gnu_debuglink
 * beside the module, in .debug beside it, and under each root. debuginfod comes last. */
#include "symbols/elf/debug_file.h"

#include "base/file.h"
#include "symbols/elf/debuginfod.h"

#include <libdeflate.h>
#include <stdio.h>

struct search {
    const struct module *module;
    struct bytes build_id;
    uint32_t checksum; /* used if either file lacks a build id */
    bool has_checksum, wants_package;
    struct debug_file found;
};

static bool matches(const struct search *search, const struct image *image)
{
    if (search->wants_package)
        return image_section(image, ".debug_cu_index");
    if (search->build_id.size && image->build_id_size)
        return image_has_build_id(image, search->build_id.data, search->build_id.size);
    return search->has_checksum &&
           libdeflate_crc32(0, image->file.data, image->file.size) == search->checksum;
}

/* Takes over `path`. */
static void try_file(struct search *search, char *path)
{
    struct stat status;
    struct image *image = search->found.image ? NULL : image_open(path, &status);
    const struct image *own = search->module->image;

    /* A link may name the module itself. */
    if (image && (image->file.size != own->file.size || image->fingerprint != own->fingerprint)) {
        if (matches(search, image)) {
            search->found.image = image;
            search->found.path = path;
            return;
        }
        if (!search->found.mismatch)
            search->found.mismatch = xstrdup(path);
    }
    image_free(image);
    free(path);
}

/* Takes over `path`, and looks for it in the process's view of the files as well. */
static void try_path(struct search *search, char *path)
{
    if (search->module->is_foreign)
        try_file(search, xasprintf("/proc/%d/root%s", search->module->first_pid, path));
    try_file(search, path);
}

/* Takes over `path`, which starts with a slash. */
static void try_roots(struct search *search, char *path)
{
    const char *extra = getenv("VIGIL_DEBUG_DIRS");
    char *roots = xasprintf("%s:/usr/lib/debug", extra ? extra : ""), *rest = roots;

    for (const char *root; (root = strsep(&rest, ":"));)
        if (*root)
            try_path(search, xasprintf("%s%s", root, path));
    free(roots);
    free(path);
}

static void try_build_id(struct search *search)
{
    char hex[2 * BUILD_ID_MAX + 1];

    format_hex(search->build_id.data, MIN(search->build_id.size, BUILD_ID_MAX), hex);
    if (*hex)
        try_roots(search, xasprintf("/.build-id/%.2s/%s.debug", hex, hex + 2));
}

static void try_download(struct search *search)
{
    struct module_set *set = search->module->set;
    char *path = search->found.image || !search->build_id.size
                     ? NULL
                     : debuginfod_fetch(&set->debuginfod, search->build_id, &set->hurry);

    if (path)
        try_file(search, path);
}

/* With the last slash. */
static int folder_length(const char *path)
{
    return (int)(path_last_part(path) - path);
}

struct debug_file debug_file_find(const struct module *module, bool download)
{
    const struct image *image = module->image;
    const struct section *link = image_section(image, ".gnu_debuglink");
    const char *name = link ? bytes_text(link->bytes, 0) : "", *path = module->identity.path;
    struct search search = {module, {image->build_id, image->build_id_size}};

    try_build_id(&search);
    if (*name) {
        search.checksum = bytes_u32(link->bytes, roundup(strlen(name) + 1, 4));
        search.has_checksum = true;
        try_path(&search, xasprintf("%.*s%s", folder_length(path), path, name));
        try_path(&search, xasprintf("%.*s.debug/%s", folder_length(path), path, name));
        try_roots(&search, xasprintf("%.*s%s", folder_length(path), path, name));
    } else if (image->build_id_size && *path == '/') {
        try_path(&search, xasprintf("%s.debug", path));
    }
    if (download)
        try_download(&search);
    return search.found;
}

struct debug_file debug_file_find_shared(const struct module *module, const struct image *image,
                                         const char *path)
{
    const struct section *link = image_section(image, ".gnu_debugaltlink");
    const char *name = link ? bytes_text(link->bytes, 0) : "";

    if (!*name)
        return (struct debug_file){0};

    struct search search = {module, bytes_from(link->bytes, strlen(name) + 1)};
    char *real = realpath(path, NULL);

    path = real ? real : path;
    try_path(&search, xasprintf("%.*s%s", *name == '/' ? 0 : folder_length(path), path, name));
    try_build_id(&search);
    try_download(&search);
    free(real);
    return search.found;
}

struct debug_file debug_file_find_package(const struct module *module, const char *path)
{
    const char *own = module->identity.path;
    struct search search = {module, .wants_package = true};

    try_path(&search, xasprintf("%s.dwp", own));
    try_path(&search, xasprintf("%s.dwp", path));
    try_roots(&search, xasprintf("%s.dwp", own));
    try_roots(&search, xasprintf("/%s.dwp", path_last_part(own)));
    return search.found;
}

void debug_file_free(struct debug_file *file)
{
    image_free(file->image);
    free(file->path);
    free(file->mismatch);
    *file = (struct debug_file){0};
}
