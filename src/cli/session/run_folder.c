#include "cli/session/run_folder.h"

#include "base/file.h"
#include "report/outputs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { MOST_RUNS_A_SECOND = 10000, LONGEST_PROGRAM = 100 };

static const char *const subfolders[] = {"", "recording", "phases"};

static bool move_file(const char *from, const char *to, const char *subfolder, const char *name,
                      struct error *error)
{
    char *source = xasprintf("%s/%s/%s", from, subfolder, name);
    char *place = to ? xasprintf("%s/%s", to, subfolder) : NULL;
    char *target = to ? xasprintf("%s/%s", place, name) : NULL;
    const bool done =
        (to ? folder_create(place, NULL) && rename(source, target) == 0 : unlink(source) == 0) ||
        FAIL(error, "cannot move the earlier run's %s aside: %s; choose another folder with -o",
             source, strerror(errno));

    free(source);
    free(place);
    free(target);
    return done;
}

enum treatment { COUNT_THEM, MOVE_THEM, REMOVE_THEM };

/* Returns how many of Vigil's files there were in `from`, or -1. */
static int treat_outputs(const char *from, enum treatment treatment, const char *to,
                         struct error *error)
{
    int count = 0;

    for (size_t i = 0; i < COUNT(subfolders) && count >= 0; i++) {
        char *path = xasprintf("%s/%s", from, subfolders[i]);
        DIR *listing = opendir(path);
        const int before = count;

        for (const struct dirent *entry; listing && count >= 0 && (entry = readdir(listing));)
            if (entry->d_type != DT_DIR && is_output_name(subfolders[i], entry->d_name))
                count = treatment == COUNT_THEM ||
                                move_file(from, to, subfolders[i], entry->d_name, error)
                            ? count + 1
                            : -1;
        if (listing)
            closedir(listing);
        if (treatment != COUNT_THEM && *subfolders[i] && count > before)
            rmdir(path);
        free(path);
    }
    return count;
}

static bool set_aside_earlier_run(const struct run_folder *folder, struct error *error)
{
    return treat_outputs(folder->path, COUNT_THEM, NULL, NULL) == 0 ||
           (treat_outputs(folder->previous, REMOVE_THEM, NULL, error) >= 0 &&
            treat_outputs(folder->path, MOVE_THEM, folder->previous, error) >= 0);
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
    if (!folder_create(DEFAULT_PARENT, error))
        return NULL;
    for (int attempt = 1;; attempt++) {
        char *path = xasprintf(attempt == 1 ? DEFAULT_PARENT "/%s-%s" : DEFAULT_PARENT "/%s-%s-%d",
                               name, stamp, attempt);

        if (mkdir(path, 0777) == 0)
            return path;
        error_set(error, "cannot create the folder %s: %s", path, strerror(errno));
        free(path);
        if (errno != EEXIST || attempt == MOST_RUNS_A_SECOND)
            return NULL;
    }
}

static bool take_folder(struct run_folder *folder, struct error *error)
{
    if (!folder_create(folder->path, error))
        return false;
    if (access(folder->path, W_OK | X_OK) != 0)
        return FAIL(error, "cannot write in %s: %s", folder->path, strerror(errno));
    /* Some file systems have no locks, and that is no reason to refuse. */
    folder->lock = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (flock(folder->lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        errno = EBUSY;
        return FAIL(error, "another run is recording into %s", folder->path);
    }
    return true;
}

static bool claim(struct run_folder *folder, struct error *error)
{
    if (!folder->path || !take_folder(folder, error))
        error_set(error, "%s; choose another folder with -o", error->text);
    else if (set_aside_earlier_run(folder, error))
        return true;

    const int cause = errno;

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
    *folder = (struct run_folder){xstrdup(path), -1, false, xstrdup(previous)};
    return claim(folder, error);
}

void run_folder_clear(const char *path)
{
    treat_outputs(path, REMOVE_THEM, NULL, NULL);
}

void run_folder_publish(const struct run_folder *folder)
{
    char *draft = xasprintf(DEFAULT_PARENT "/.latest-%d", getpid());

    if (folder->is_default && symlink(path_last_part(folder->path), draft) == 0 &&
        rename(draft, DEFAULT_PARENT "/latest") != 0)
        unlink(draft);
    free(draft);
}

void run_folder_undo(const struct run_folder *folder)
{
    run_folder_clear(folder->path);
    if (treat_outputs(folder->previous, MOVE_THEM, folder->path, NULL) > 0)
        rmdir(folder->previous);
    if (folder->is_default && rmdir(folder->path) == 0)
        rmdir(DEFAULT_PARENT);
}

void run_folder_close(struct run_folder *folder)
{
    if (folder->lock >= 0)
        close(folder->lock);
    free(folder->path);
    free(folder->previous);
    *folder = (struct run_folder){.lock = -1};
}
