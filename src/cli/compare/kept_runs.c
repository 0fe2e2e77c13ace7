#include "cli/compare/kept_runs.h"

#include "base/file.h"
#include "cli/messages.h"

#include <dirent.h>
#include <fnmatch.h>
#include <unistd.h>

static char *path_of(const struct run_folder *folder, enum side side, size_t pair)
{
    return xasprintf("%s/%s-%02zu", folder->path, side == OLD_SIDE ? "old" : "new", pair + 1);
}

static int is_run(const struct dirent *entry)
{
    return fnmatch("@(old|new)-[0-9]+([0-9])", entry->d_name, FNM_EXTMATCH) == 0;
}

/* Moves Vigil's files of each run in `from` to its namesake in `to`, or with NULL removes them. */
static void move_runs(const char *from, const char *to)
{
    struct dirent **entries = NULL;
    const int count = scandir(from, &entries, is_run, NULL);
    struct error error;

    for (int i = 0; i < count; free(entries[i++])) {
        char *path = xasprintf("%s/%s", from, entries[i]->d_name);
        char *target = to ? xasprintf("%s/%s", to, entries[i]->d_name) : NULL;
        own_names names = file_type(path) == S_IFDIR ? own_files_list(path) : (own_names){0};

        if (names.count && !own_files_move(path, &names, target, &error))
            quit("the earlier runs cannot move aside: %s; choose another folder with -o",
                 error.text);
        if (names.count)
            rmdir(path);
        own_names_free(&names);
        free(target);
        free(path);
    }
    free((void *)entries);
}

void kept_runs_set_aside(struct run_folder *folder)
{
    char *first = path_of(folder, OLD_SIDE, 0), *other = path_of(folder, NEW_SIDE, 0);

    run_folder_commit(folder);
    if (is_folder(first) || is_folder(other)) {
        if (file_type(folder->previous) && file_type(folder->previous) != S_IFDIR)
            quit("%s is not a folder of Vigil's; choose another folder with -o", folder->previous);
        move_runs(folder->previous, NULL);
        move_runs(folder->path, folder->previous);
    }
    free(first);
    free(other);
}

char *kept_run_create(const struct run_folder *folder, enum side side, size_t pair)
{
    char *path = path_of(folder, side, pair);
    struct run_folder run;
    struct error error;

    if (!run_folder_open(&run, path, NULL, &error))
        quit("%s", error.text);
    run_folder_commit(&run);
    run_folder_close(&run);
    return path;
}

void kept_run_remove(const struct run_folder *folder, enum side side, size_t pair)
{
    char *path = path_of(folder, side, pair);

    run_folder_clear(path);
    rmdir(path);
    free(path);
}

void kept_report_write(const struct run_folder *folder, const char *name, struct buffer *content)
{
    struct error error;
    char *written = own_file_write(folder->path, name, content, &error);

    if (!written)
        quit("%s", error.text);
    if (strcmp(written, name) != 0)
        print_warning("wrote %s/%s, because %s is taken", folder->path, written, name);
    free(written);
    buffer_free(content);
}
