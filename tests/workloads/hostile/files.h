/* Modes that close descriptors or change folder. */
#ifndef HOSTILE_FILES_H
#define HOSTILE_FILES_H

#include "work.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/syscall.h>

static const char *kept_directory;

static char temporary_directory[] = "hostile-XXXXXX";

static const char *make_scratch(void)
{
    if (kept_directory)
        return kept_directory;
    CHECK(mkdtemp(temporary_directory) != NULL);
    return temporary_directory;
}

static void mode_close_fds(void)
{
    const char *scratch = make_scratch();
    char path[PATH_MAX];
    struct stat info;
    int fds[64];

    for (int fd = STDERR_FILENO + 1; fd < 4096; fd++)
        close(fd);
    for (size_t i = 0; i < COUNT(fds); i++) {
        snprintf(path, sizeof path, "%s/file%zu", scratch, i);
        fds[i] = open(path, O_RDWR | O_CREAT | O_EXCL, 0600);
        CHECK(fds[i] >= 0);
        if (!kept_directory)
            CHECK(unlink(path) == 0);
    }
    if (!kept_directory)
        CHECK(rmdir(scratch) == 0);
    hold_and_work();
    for (size_t i = 0; i < COUNT(fds); i++) {
        if (fstat(fds[i], &info) != 0)
            fail("something closed fd %d", fds[i]);
        if (info.st_size != 0)
            fail("something wrote %lld bytes to fd %d", (long long)info.st_size, fds[i]);
    }
}

static void mode_chdir(void)
{
    char before[PATH_MAX], after[PATH_MAX];
    struct dirent *entry;
    DIR *listing;

    CHECK(chdir(make_scratch()) == 0);
    CHECK(getcwd(before, sizeof before) != NULL);
    hold_and_work();
    CHECK(getcwd(after, sizeof after) != NULL && strcmp(before, after) == 0);
    CHECK((listing = opendir(".")) != NULL);
    while ((entry = readdir(listing)))
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            fail("stray file %s", entry->d_name);
    closedir(listing);
    if (!kept_directory)
        CHECK(rmdir(before) == 0);
}

#endif
