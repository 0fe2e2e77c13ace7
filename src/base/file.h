/* Whole files and folders. */
#ifndef VIGIL_BASE_FILE_H
#define VIGIL_BASE_FILE_H

#include "base/buffer.h"
#include "base/error.h"

/* Replaces the content of `into`. Refuses a file of more than `limit` bytes. */
bool file_read(const char *path, size_t limit, struct buffer *into, struct error *error);

/* Writes beside `path` and renames, so that the file is whole or untouched. A device, a pipe or a
 * link to one (/dev/stdout) is written in place. */
bool file_write(const char *path, const void *bytes, size_t size, struct error *error);

/* False, with errno, unless everything was written. */
bool write_fully(int fd, const void *bytes, size_t size);

/* As mkdir -p. */
bool folder_create(const char *path, struct error *error);
bool is_folder(const char *path);

/* What follows the last slash. */
const char *path_last_part(const char *path);

#endif
