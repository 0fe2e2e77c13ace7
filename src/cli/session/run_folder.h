/* The folder of a run. */
#ifndef VIGIL_CLI_SESSION_RUN_FOLDER_H
#define VIGIL_CLI_SESSION_RUN_FOLDER_H

#include "base/error.h"

#define DEFAULT_PARENT "vigil-out"

struct run_folder {
    char *path;
    int lock;
    bool is_default;
    char *previous; /* where an earlier run goes */
};

/* Creates it and keeps other runs out. An earlier run there moves to `previous`; other files stay.
 * With no `path`, it is vigil-out/PROGRAM-TIME. */
bool run_folder_open(struct run_folder *folder, const char *path, const char *program,
                     struct error *error);
/* Likewise, with another place for the earlier run. */
bool run_folder_open_at(struct run_folder *folder, const char *path, const char *previous,
                        struct error *error);
/* Removes Vigil's files from a folder that is not open. */
void run_folder_clear(const char *path);
/* Points vigil-out/latest at a default folder. */
void run_folder_publish(const struct run_folder *folder);
/* For a run that never began: brings the earlier one back. */
void run_folder_undo(const struct run_folder *folder);
void run_folder_close(struct run_folder *folder);

#endif
