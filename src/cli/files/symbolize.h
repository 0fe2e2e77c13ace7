/* Names for the addresses in other profilers' files. */
#ifndef VIGIL_CLI_FILES_SYMBOLIZE_H
#define VIGIL_CLI_FILES_SYMBOLIZE_H

#include "profile/formats/formats.h"

#include <time.h>

/* Demangles names, and gives lines to the locations that have none where their binary is at hand
 * and is the build that ran. `binary`, if not NULL, is the user's word for the executable.
 * `written_at` is the file's time. What stays unnamed is explained in `notes`. */
void symbolize(struct profile *profile, int64_t written_at, const char *binary,
               struct file_notes *notes);

#endif
