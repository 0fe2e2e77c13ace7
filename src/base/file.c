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

struct file_owner sudo_caller(void)
{
    const char *user = getenv("SUDO_UID"), *group = getenv("SUDO_GID");

    if (getuid() != 0 || !user || !group)
        return (struct file_owner){(uid_t)-1, (gid_t)-1};
    return (struct file_owner){(uid_t)strtoul(user, NULL, 10), (gid_t)strtoul(group, NULL, 10)};
}

/* Where that fails, as on a file system without owners, the file is still of use. */
static void give_to_caller(int fd, const char *path)
{
    const struct file_owner caller = sudo_caller();

    if (caller.user != (uid_t)-1 &&
        fchownat(fd, path, caller.user, caller.group, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) != 0)
        errno = 0;
}

int file_create(int folder, const char *name)
{
    const int fd = openat(folder, name, O_RDWR | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd >= 0)
        give_to_caller(fd, "");
    return fd;
}

struct draft draft_open(const char *beside)
{
    const int folder_length = (int)(path_last_part(beside) - beside);
    char *path = xasprintf("%.*s.vigil-draft-XXXXXX", folder_length, beside);
    const int fd = mkostemp(path, O_CLOEXEC);

    if (fd >= 0)
        give_to_caller(fd, "");
    return (struct draft){fd, path};
}

bool draft_close(struct draft *draft, bool is_whole, const char *path, struct error *error)
{
    const bool done =
        draft->fd >= 0 && close(draft->fd) == 0 && is_whole && rename(draft->path, path) == 0;
    const int cause = errno;

    if (!done && draft->fd >= 0)
        unlink(draft->path);
    free(draft->path);
    errno = cause;
    return done || FAIL(error, "cannot write %s: %s", path, strerror(cause));
}

bool file_write(const char *path, const void *bytes, size_t size, struct error *error)
{
    if (is_stream(path))
        return write_and_close(open(path, O_WRONLY | O_APPEND | O_CLOEXEC), bytes, size) ||
               FAIL(error, "cannot write %s: %s", path, strerror(errno));

    struct draft draft = draft_open(path);

    return draft_close(&draft, draft.fd >= 0 && write_fully(draft.fd, bytes, size), path, error);
}

bool is_folder(const char *path)
{
    struct stat info;

    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

mode_t file_type(const char *path)
{
    struct stat info;

    return lstat(path, &info) == 0 ? info.st_mode & S_IFMT : 0;
}

static bool make_folder(const char *path, mode_t mode)
{
    if (mkdir(path, mode) != 0)
        return false;
    give_to_caller(AT_FDCWD, path);
    return true;
}

/* Returns 0 or an errno, which is EEXIST if the folder was there. */
static int make_folders(const char *path)
{
    char *part = xstrdup(path);
    int cause = *path ? 0 : ENOENT;

    for (char *end = part; *end && (!cause || cause == EEXIST);) {
        end += 1 + strcspn(end + 1, "/");

        const char kept = *end;
        const bool is_last = !end[strspn(end, "/")];

        *end = '\0';
        cause = make_folder(part, is_last ? 0700 : 0777) ? 0 : errno == EEXIST ? ENOTDIR : errno;
        cause = cause && is_folder(part) ? EEXIST : cause;
        *end = is_last ? '\0' : kept;
    }
    free(part);
    return cause;
}

bool folder_create_new(const char *path, struct error *error)
{
    errno = make_folders(path);
    return !errno || FAIL(error, "cannot create the folder %s: %s", path, strerror(errno));
}

bool folder_create(const char *path, struct error *error)
{
    return folder_create_new(path, error) || errno == EEXIST;
}

const char *path_last_part(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}
