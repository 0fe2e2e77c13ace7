/* Whole files and folders. What is created here is private to its owner, who under sudo is the
 * caller. */
#ifndef VIGIL_BASE_FILE_H
#define VIGIL_BASE_FILE_H

#include "base/buffer.h"
#include "base/error.h"

#include <sys/stat.h>

/* Replaces the content of `into`. Refuses a file of more than `limit` bytes. */
bool file_read(const char *path, size_t limit, struct buffer *into, struct error *error);

/* Writes beside `path` and renames, so that the file is whole or untouched. A device, a pipe or a
 * link to one (/dev/stdout) is written in place. */
bool file_write(const char *path, const void *bytes, size_t size, struct error *error);

/* file_write in steps. `fd` is -1 if the draft could not be made; it must be closed all the same.
 */
struct draft {
    int fd;
    char *path;
};

struct draft draft_open(const char *beside);
/* Renames it to `path` if it is whole. If not, removes it and reports errno. */
bool draft_close(struct draft *draft, bool is_whole, const char *path, struct error *error);

/* Opens a file that must not exist yet, for reading and appending. `folder` is as for openat. */
int file_create(int folder, const char *name);

/* False, with errno, unless everything was written. */
bool write_fully(int fd, const void *bytes, size_t size);

/* As mkdir -p. Only the last folder is private. */
bool folder_create(const char *path, struct error *error);
/* Likewise, but fails with EEXIST if it is there. */
bool folder_create_new(const char *path, struct error *error);
bool is_folder(const char *path);
/* S_IFREG, S_IFLNK and so on, without following a link; 0 if nothing has that name. */
mode_t file_type(const char *path);

struct file_owner {
    uid_t user;
    gid_t group;
};

/* Both are -1 unless this is root, through sudo. */
struct file_owner sudo_caller(void);

/* What follows the last slash. */
const char *path_last_part(const char *path);

#endif
