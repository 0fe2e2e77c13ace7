/* The folder of a run. */
#ifndef VIGIL_CLI_SESSION_RUN_FOLDER_H
#define VIGIL_CLI_SESSION_RUN_FOLDER_H

#include "report/own_files.h"

#define DEFAULT_PARENT "vigil-out"

struct run_folder {
    char *path;
    int lock;
    bool is_default, is_new;
    char *previous; /* where an earlier run goes */
    /* The earlier run's files, and those of the one before, which wait inside `previous` until the
     * new run has begun. */
    own_names earlier, oldest;
};

/* Creates it and keeps other runs out. An earlier run there moves to `previous`; other files stay.
 * With no `path`, it is vigil-out/PROGRAM-TIME. */
bool run_folder_open(struct run_folder *folder, const char *path, const char *program,
                     struct error *error);
/* Likewise, with another place for the earlier run. */
bool run_folder_open_at(struct run_folder *folder, const char *path, const char *previous,
                        struct error *error);
/* Once the run has begun: removes the oldest run. */
void run_folder_commit(struct run_folder *folder);
/* For a run that never began: brings the earlier ones back. */
void run_folder_undo(struct run_folder *folder);
/* Finds the folder again from a descriptor of its recording, since it may have been renamed.
 * Returns the recording's path, which the caller frees. */
char *run_folder_follow(struct run_folder *folder, int recording);
void run_folder_close(struct run_folder *folder);

/* Removes Vigil's files from a folder that is not open. */
void run_folder_clear(const char *path);
/* Creates vigil-out, which keeps itself out of git. */
bool default_parent_create(struct error *error);
/* Points vigil-out/latest at a folder beside it. */
void default_parent_link(const char *path);

#endif
