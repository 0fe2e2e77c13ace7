/* The source files that a profile names, as they are on this machine. */
#ifndef VIGIL_REPORT_SOURCE_H
#define VIGIL_REPORT_SOURCE_H

#include "base/array.h"
#include "base/buffer.h"

#include <time.h>

struct source {
    char *path; /* where it was found */
    struct timespec modified;
    ARRAY(const char *) lines; /* line 1 first, without line ends */
    struct buffer text;
};

/* Looks in each of `folders` for the longest ending of `name` that it holds, and then at `name`
 * itself. Only regular files of at most 16 MiB are read. */
bool source_open(struct source *source, const char *name, const char *const *folders, size_t count);
/* Adds a line for a terminal, with its tabs as spaces. Nothing for a line that the file lacks. */
void source_add_line(const struct source *source, size_t number, struct buffer *out);
/* Why its lines may not be those that were profiled. */
enum source_doubt { SOURCE_FITS, SOURCE_AFTER_PROFILE, SOURCE_TOO_SHORT, SOURCE_AFTER_BUILD };

/* `taken` is Unix time, and `last_line` the highest with a cost. */
enum source_doubt source_doubt(const struct source *source, int64_t taken, size_t last_line,
                               const char *binary);
void source_close(struct source *source);

#endif
