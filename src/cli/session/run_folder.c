#include "cli/session/run_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#define IGNORE_FILE DEFAULT_PARENT "/.gitignore"
#define LATEST_LINK DEFAULT_PARENT "/latest"

enum { MOST_RUNS_A_SECOND = 10000, LONGEST_PROGRAM = 100 };

static bool has_made_parent;

static char *oldest_folder(const struct run_folder *folder)
{
    return xasprintf("%s/.vigil-oldest", folder->previous);
}

void run_folder_clear(const char *path)
{
    own_names names = file_type(path) == S_IFDIR ? own_files_list(path) : (own_names){0};

    if (file_type(path) == S_IFDIR)
        own_files_move(path, &names, NULL, NULL);
    own_names_free(&names);
}

static void bring_back(const char *from, own_names *names, const char *to)
{
    if (names->count && own_files_move(from, names, to, NULL))
        rmdir(from);
    own_names_free(names);
}

/* Through a link, it would clear out some other run. */
static bool is_plain_folder_or_free(const char *path, struct error *error)
{
    errno = EEXIST;
    return !file_type(path) || file_type(path) == S_IFDIR ||
           FAIL(error, "%s is not a folder of Vigil's", path);
}

static bool set_aside_earlier_run(struct run_folder *folder, struct error *error)
{
    char *oldest = oldest_folder(folder);
    bool done = true;

    folder->earlier = own_files_list(folder->path);
    if (folder->earlier.count && (done = is_plain_folder_or_free(folder->previous, error))) {
        /* A recorder that was killed as it began may have left it. */
        run_folder_clear(oldest);
        folder->oldest = own_files_list(folder->previous);
        done = own_files_move(folder->previous, &folder->oldest, oldest, error) &&
               own_files_move(folder->path, &folder->earlier, folder->previous, error);
    }
    if (!done) {
        const int cause = errno;

        bring_back(oldest, &folder->oldest, folder->previous);
        error_set(error, "the earlier run cannot move aside: %s", error->text);
        errno = cause;
    }
    free(oldest);
    return done;
}

bool default_parent_create(struct error *error)
{
    has_made_parent = !file_type(DEFAULT_PARENT);
    /* As a parent, which is not private: other users may have runs in it too. */
    if (!folder_create(DEFAULT_PARENT "/.", error))
        return false;

    const int fd = file_create(AT_FDCWD, IGNORE_FILE);

    if (fd >= 0) {
        fchmod(fd, 0644);
        write_fully(fd, "*\n", 2);
        close(fd);
    }
    return true;
}

static char *create_default(const char *program, struct error *error)
{
    const time_t now = time(NULL);
    char name[LONGEST_PROGRAM + 1], stamp[32];

    snprintf(name, sizeof name, "%s", program);
    for (char *at = name; *at; at++)
        if ((unsigned char)*at <= ' ' || *at == '/' || *at == 0x7f)
            *at = '_';
    strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", localtime(&now));
    if (!default_parent_create(error))
        return NULL;
    for (int attempt = 1;; attempt++) {
        char *path = xasprintf(attempt == 1 ? DEFAULT_PARENT "/%s-%s" : DEFAULT_PARENT "/%s-%s-%d",
                               name, stamp, attempt);

        if (folder_create_new(path, error))
            return path;
        free(path);
        if (errno != EEXIST || attempt == MOST_RUNS_A_SECOND)
            return NULL;
    }
}

/* Some file systems have no locks, and that is no reason to refuse. */
static bool is_locked(int folder)
{
    return flock(folder, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

static bool take_folder(struct run_folder *folder, struct error *error)
{
    folder->is_new = folder->is_default || !file_type(folder->path);
    if (!folder_create(folder->path, error))
        return false;
    if (access(folder->path, R_OK | W_OK | X_OK) != 0)
        return FAIL(error, "cannot write in %s: %s", folder->path, strerror(errno));
    folder->lock = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    char *recording = xasprintf("%s/recording", folder->path);
    const int held = open(recording, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const bool is_busy = is_locked(folder->lock) || is_locked(held);
    const bool is_free = is_busy ? FAIL(error, "another run is recording into %s", folder->path)
                                 : is_plain_folder_or_free(recording, error);

    if (held >= 0)
        close(held);
    free(recording);
    errno = is_busy ? EBUSY : EEXIST;
    return is_free;
}

static bool claim(struct run_folder *folder, struct error *error)
{
    if (folder->path && take_folder(folder, error) && set_aside_earlier_run(folder, error))
        return true;

    const int cause = errno;

    error_set(error, "%s; choose another folder with -o", error->text);
    run_folder_close(folder);
    errno = cause;
    return false;
}

bool run_folder_open(struct run_folder *folder, const char *path, const char *program,
                     struct error *error)
{
    *folder = (struct run_folder){path ? xstrdup(path) : create_default(program, error), -1, !path};
    for (size_t length;
         folder->path && (length = strlen(folder->path)) > 1 && folder->path[length - 1] == '/';)
        folder->path[length - 1] = '\0';
    folder->previous = folder->path ? xasprintf("%s/previous", folder->path) : NULL;
    return claim(folder, error);
}

bool run_folder_open_at(struct run_folder *folder, const char *path, const char *previous,
                        struct error *error)
{
    *folder = (struct run_folder){xstrdup(path), -1, .previous = xstrdup(previous)};
    return claim(folder, error);
}

void default_parent_link(const char *path)
{
    char *draft = xasprintf(DEFAULT_PARENT "/.latest-%d", getpid()), old[PATH_MAX] = "";
    /* Vigil's link leads to a neighbour. */
    const bool is_free = !file_type(LATEST_LINK) ||
                         (readlink(LATEST_LINK, old, sizeof old - 1) > 0 && !strchr(old, '/'));

    if (is_free && symlink(path_last_part(path), draft) == 0 && rename(draft, LATEST_LINK) != 0)
        unlink(draft);
    free(draft);
}

void run_folder_commit(struct run_folder *folder)
{
    char *oldest = oldest_folder(folder);

    if (folder->oldest.count && own_files_move(oldest, &folder->oldest, NULL, NULL))
        rmdir(oldest);
    own_names_free(&folder->oldest);
    own_names_free(&folder->earlier);
    free(oldest);
}

/* Unless a run has appeared in it. */
static void remove_default_parent(void)
{
    if (unlink(IGNORE_FILE) == 0 && rmdir(DEFAULT_PARENT) != 0)
        default_parent_create(NULL);
}

void run_folder_undo(struct run_folder *folder)
{
    char *oldest = oldest_folder(folder);
    own_names begun = own_files_list(folder->path);

    own_files_move(folder->path, &begun, NULL, NULL);
    own_names_free(&begun);
    bring_back(folder->previous, &folder->earlier, folder->path);
    bring_back(oldest, &folder->oldest, folder->previous);
    if (folder->is_new && rmdir(folder->path) == 0 && has_made_parent)
        remove_default_parent();
    free(oldest);
}

char *run_folder_follow(struct run_folder *folder, int recording)
{
    char *usual = xasprintf("%s/recording", folder->path);
    char *link = xasprintf("/proc/self/fd/%d", recording), *found = realpath(link, NULL);
    char *expected = realpath(usual, NULL);
    const bool has_moved = found && (!expected || strcmp(found, expected) != 0);

    if (has_moved && strcmp(path_last_part(found), "recording") == 0) {
        free(folder->path);
        folder->path = xasprintf("%.*s", (int)(path_last_part(found) - found - 1), found);
    }
    folder_create(folder->path, NULL);
    free(link);
    free(expected);
    free(has_moved ? usual : found);
    return has_moved ? found : usual;
}

void run_folder_close(struct run_folder *folder)
{
    if (folder->lock >= 0)
        close(folder->lock);
    free(folder->path);
    free(folder->previous);
    own_names_free(&folder->earlier);
    own_names_free(&folder->oldest);
    *folder = (struct run_folder){.lock = -1};
}
