/* The ledger has a line "CRC SIZE NAME" for each file. It is only added to, and before the file
 * appears, so neither a kill nor a second writer can leave a file out of it. */
#include "report/own_files.h"

#include "base/text/escape.h"
#include "recording/chunk.h"
#include "report/released_files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libdeflate.h>
#include <stdio.h>
#include <unistd.h>

#define LEDGER_HEADING "# What Vigil wrote here. It moves, replaces and removes nothing else.\n"
#define PICTURE_STAMP "<!-- Vigil %08x -->\n"

enum { LARGEST_LEDGER = 256 << 20, LARGEST_PICTURE = 256 << 20, READ_STEP = 1 << 16 };

static const char *const subfolders[] = {"", "phases/", OTHER_NAME_PREFIX "phases/", "recording/"};

/* It follows no link, and waits for no pipe. */
static int open_in(const char *folder, const char *name, int flags)
{
    char *path = xasprintf("%s/%s", folder, name);
    const int fd = open(path, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

    free(path);
    return fd;
}

static mode_t type_in(const char *folder, const char *name)
{
    char *path = xasprintf("%s/%s", folder, name);
    const mode_t type = file_type(path);

    free(path);
    return type;
}

static void add_entry(struct buffer *out, int fd, const char *name)
{
    uint8_t bytes[READ_STEP];
    uint32_t checksum = 0;
    off_t size = 0;

    for (ssize_t got; (got = pread(fd, bytes, sizeof bytes, size)) > 0; size += got)
        checksum = libdeflate_crc32(checksum, bytes, (size_t)got);
    buffer_printf(out, "%08x %lld %s\n", checksum, (long long)size, name);
}

static bool read_ledger(const char *folder, struct buffer *ledger)
{
    char *path = xasprintf("%s/" LEDGER_NAME, folder);
    const bool exists = file_type(path) == S_IFREG;

    if (exists)
        file_read(path, LARGEST_LEDGER, ledger, NULL);
    free(path);
    return exists;
}

static bool has_entry(const struct buffer *ledger, const struct buffer *entry)
{
    return ledger->size && memmem(ledger->bytes, ledger->size, entry->bytes, entry->size);
}

static bool is_segment(int fd)
{
    char magic[sizeof SEGMENT_MAGIC] = "";

    return pread(fd, magic, sizeof magic - 1, 0) > 0 && strcmp(magic, SEGMENT_MAGIC) == 0;
}

static bool is_own(const char *folder, const char *name, struct buffer *ledger)
{
    const bool in_recording = text_starts_with(name, "recording/");
    char *end_of_entry = xasprintf(" %s\n", name);
    const bool may_be = in_recording ? is_segment_name(path_last_part(name))
                                     : strstr(buffer_text(ledger), end_of_entry) != NULL;
    const int fd =
        may_be && type_in(folder, name) == S_IFREG ? open_in(folder, name, O_RDONLY) : -1;
    struct buffer entry = {0};

    free(end_of_entry);
    if (fd < 0)
        return false;
    if (!in_recording)
        add_entry(&entry, fd, name);

    const bool is = in_recording ? is_segment(fd) : has_entry(ledger, &entry);

    buffer_free(&entry);
    close(fd);
    return is;
}

static own_names list_everything(const char *folder)
{
    own_names names = {0};

    for (size_t i = 0; i < COUNT(subfolders); i++) {
        char *path = xasprintf("%s/%s", folder, subfolders[i]);

        /* Without its slash, so that a link to another run's files shows as one. */
        path[strlen(path) - 1] = '\0';

        DIR *listing = i == 0 || file_type(path) == S_IFDIR ? opendir(path) : NULL;

        for (const struct dirent *entry; listing && (entry = readdir(listing));)
            if (entry->d_type != DT_DIR)
                ARRAY_PUSH(names, xasprintf("%s%s", subfolders[i], entry->d_name));
        if (listing)
            closedir(listing);
        free(path);
    }
    return names;
}

/* Returns whether it was on disk. A stray copy of a profile does not make a folder a run's. */
static bool load_ledger(const char *folder, struct buffer *ledger)
{
    if (read_ledger(folder, ledger))
        return true;

    own_names names = list_everything(folder);
    bool is_run = is_released_file(folder, "summary.json");

    buffer_add_text(ledger, LEDGER_HEADING);
    ARRAY_EACH (name, names)
        is_run = is_run || is_own(folder, *name, ledger);
    ARRAY_EACH (name, names)
        if (is_run && is_released_file(folder, *name)) {
            const int fd = open_in(folder, *name, O_RDONLY);

            add_entry(ledger, fd, *name);
            close(fd);
        }
    own_names_free(&names);
    return false;
}

static bool add_to_ledger(const char *folder, const struct buffer *lines)
{
    char *path = xasprintf("%s/" LEDGER_NAME, folder);
    const int new = file_create(AT_FDCWD, path);
    const int fd =
        new < 0 && errno == EEXIST ? open_in(folder, LEDGER_NAME, O_WRONLY | O_APPEND) : new;
    const bool is_written = fd >= 0 && write_fully(fd, lines->bytes, lines->size);
    const bool is_added = fd >= 0 && close(fd) == 0 && is_written;

    if (!is_added && new >= 0)
        unlink(path);
    free(path);
    return is_added;
}

bool own_files_begin(const char *folder)
{
    struct buffer ledger = {0};
    const bool exists = load_ledger(folder, &ledger) || add_to_ledger(folder, &ledger);

    buffer_free(&ledger);
    return exists;
}

own_names own_files_list(const char *folder)
{
    own_names all = list_everything(folder), own = {0};
    struct buffer ledger = {0};

    load_ledger(folder, &ledger);
    ARRAY_EACH (name, all)
        if (is_own(folder, *name, &ledger))
            ARRAY_PUSH(own, xstrdup(*name));
    own_names_free(&all);
    buffer_free(&ledger);
    return own;
}

void own_names_free(own_names *names)
{
    ARRAY_EACH (name, *names)
        free(*name);
    ARRAY_FREE(*names);
}

/* NAME, vigil-NAME, vigil-2-NAME and so on, in the same subfolder. */
static char *nth_name(const char *name, unsigned n)
{
    const char *last = path_last_part(name);
    const int length = (int)(last - name);

    return n > 1 ? xasprintf("%.*s" OTHER_NAME_PREFIX "%u-%s", length, name, n, last)
                 : xasprintf("%.*s%s%s", length, name, n ? OTHER_NAME_PREFIX : "", last);
}

char *own_file_place(const char *folder, const char *name, struct draft *draft, bool is_whole,
                     struct error *error)
{
    struct buffer ledger = {0}, entry = {0};
    char *chosen = nth_name(name, 0);

    if ((is_whole = is_whole && own_files_begin(folder))) {
        read_ledger(folder, &ledger);
        /* Once under the other name, it stays there, so that there is no stale twin. */
        char *other = nth_name(name, 1);

        if (is_own(folder, other, &ledger)) {
            free(chosen);
            chosen = xstrdup(other);
        }
        free(other);
        for (unsigned n = 1; type_in(folder, chosen) && !is_own(folder, chosen, &ledger); n++) {
            free(chosen);
            chosen = nth_name(name, n);
        }
        add_entry(&entry, draft->fd, chosen);
        is_whole = has_entry(&ledger, &entry) || add_to_ledger(folder, &entry);
    }

    char *path = xasprintf("%s/%s", folder, chosen);

    if (!draft_close(draft, is_whole, path, error)) {
        free(chosen);
        chosen = NULL;
    }
    free(path);
    buffer_free(&ledger);
    buffer_free(&entry);
    return chosen;
}

char *own_file_write(const char *folder, const char *name, const struct buffer *content,
                     struct error *error)
{
    char *path = xasprintf("%s/%s", folder, name);
    struct draft draft = draft_open(path);

    free(path);
    return own_file_place(folder, name, &draft,
                          draft.fd >= 0 && write_fully(draft.fd, content->bytes, content->size),
                          error);
}

static char *folder_of(const char *folder, const char *name)
{
    char *place = xasprintf("%s/%s", folder, name);

    *strrchr(place, '/') = '\0';
    return place;
}

static bool has_room(const char *to, const char *name, struct error *error)
{
    char *place = folder_of(to, name);
    const bool has = (!file_type(place) || file_type(place) == S_IFDIR ||
                      FAIL(error, "%s is not a folder of Vigil's", place)) &&
                     (!type_in(to, name) || FAIL(error, "%s/%s is not Vigil's", to, name));

    free(place);
    errno = EEXIST;
    return has;
}

static bool move_file(const char *from, const char *name, const char *to, struct error *error)
{
    char *source = xasprintf("%s/%s", from, name), *left = folder_of(from, name);
    char *target = to ? xasprintf("%s/%s", to, name) : NULL,
         *place = to ? folder_of(to, name) : NULL;
    const bool done =
        (to ? folder_create(place, NULL) && rename(source, target) == 0 : unlink(source) == 0) ||
        errno == ENOENT || FAIL(error, "cannot move %s: %s", source, strerror(errno));

    if (done && strchr(name, '/'))
        rmdir(left);
    free(source);
    free(left);
    free(target);
    free(place);
    return done;
}

bool own_files_move(const char *from, const own_names *names, const char *to, struct error *error)
{
    bool done = true;

    if (to && names->count) {
        struct buffer ledger = {0};

        ARRAY_EACH (name, *names)
            if (!has_room(to, *name, error))
                return false;
        /* Until all have moved, both folders need it. */
        load_ledger(from, &ledger);
        done = folder_create(to, error) &&
               (add_to_ledger(to, &ledger) ||
                FAIL(error, "cannot write in %s: %s", to, strerror(errno)));
        buffer_free(&ledger);
    }
    ARRAY_EACH (name, *names)
        done = done && move_file(from, *name, to, error);
    return done && move_file(from, LEDGER_NAME, NULL, error);
}

static void stamp(struct buffer *svg)
{
    buffer_printf(svg, PICTURE_STAMP, libdeflate_crc32(0, svg->bytes, svg->size));
}

static bool is_own_picture(const char *path)
{
    const size_t length = (size_t)snprintf(NULL, 0, PICTURE_STAMP, 0U);
    struct buffer found = {0};
    bool is = file_type(path) == S_IFREG && file_read(path, LARGEST_PICTURE, &found, NULL) &&
              found.size > length;

    if (is) {
        char *ending = xstrdup(buffer_text(&found) + found.size - length);

        found.size -= length;
        stamp(&found);
        is = strcmp(buffer_text(&found) + found.size - length, ending) == 0;
        free(ending);
    }
    buffer_free(&found);
    return is;
}

char *own_picture_prepare(const char *name, struct buffer *svg)
{
    stamp(svg);
    for (unsigned n = 0;; n++) {
        char *chosen = nth_name(name, n);

        if (!file_type(chosen) || is_own_picture(chosen))
            return chosen;
        free(chosen);
    }
}
