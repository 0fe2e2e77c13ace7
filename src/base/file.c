#include "base/file.h"

#include "base/alloc.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { READ_STEP = 1 << 16 };

bool file_read(const char *path, size_t limit, struct buffer *into, struct error *error)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat info;
    ssize_t got = 0;

    into->size = 0;
    if (fd < 0)
        return FAIL(error, "cannot read %s: %s", path, strerror(errno));

    bool too_large = fstat(fd, &info) == 0 && (uint64_t)info.st_size > limit;

    while (!too_large && (got = read(fd, buffer_reserve(into, READ_STEP), READ_STEP)) != 0) {
        if (got < 0 && errno != EINTR)
            break;
        into->size += got > 0 ? (size_t)got : 0;
        too_large = into->size > limit;
    }

    const int cause = errno;

    close(fd);
    errno = too_large ? EFBIG : cause;
    if (too_large)
        return FAIL(error, "%s is larger than the limit of %zu MiB", path, limit >> 20);
    return got == 0 || FAIL(error, "cannot read %s: %s", path, strerror(cause));
}

bool write_fully(int fd, const void *bytes, size_t size)
{
    for (const char *at = bytes; size > 0;) {
        const ssize_t written = write(fd, at, size);

        if (written < 0 && errno != EINTR)
            return false;
        if (written > 0) {
            at += written;
            size -= (size_t)written;
        }
    }
    return true;
}

static bool write_and_close(int fd, const void *bytes, size_t size)
{
    if (fd < 0)
        return false;

    const bool written = write_fully(fd, bytes, size);

    return close(fd) == 0 && written;
}

static bool is_stream(const char *path)
{
    struct stat info;

    return strcmp(path, "/dev/stdout") == 0 || (stat(path, &info) == 0 && !S_ISREG(info.st_mode));
}

bool file_write(const char *path, const void *bytes, size_t size, struct error *error)
{
    if (is_stream(path))
        return write_and_close(open(path, O_WRONLY | O_APPEND | O_CLOEXEC), bytes, size) ||
               FAIL(error, "cannot write %s: %s", path, strerror(errno));

    const int folder_length = (int)(path_last_part(path) - path);
    char *draft = xasprintf("%.*s.vigil-draft-%d", folder_length, path, gettid());

    unlink(draft);

    const int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    const bool done = write_and_close(fd, bytes, size) && rename(draft, path) == 0;

    if (!done) {
        error_set(error, "cannot write %s: %s", path, strerror(errno));
        unlink(draft);
    }
    free(draft);
    return done;
}

bool is_folder(const char *path)
{
    struct stat info;

    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

bool folder_create(const char *path, struct error *error)
{
    char *part = xstrdup(path);
    int cause = *path ? 0 : ENOENT;

    for (char *end = part; *end && !cause;) {
        end += 1 + strcspn(end + 1, "/");

        const char kept = *end;

        *end = '\0';
        if (mkdir(part, 0777) != 0) {
            cause = errno == EEXIST ? ENOTDIR : errno;
            cause = is_folder(part) ? 0 : cause;
        }
        *end = kept;
    }
    free(part);
    errno = cause;
    return !cause || FAIL(error, "cannot create the folder %s: %s", path, strerror(cause));
}

const char *path_last_part(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}
