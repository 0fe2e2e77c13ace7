/* Reads any kind of profile file, recognised by its content. Nothing in the bytes is trusted. */
#ifndef VIGIL_PROFILE_FORMATS_FORMATS_H
#define VIGIL_PROFILE_FORMATS_FORMATS_H

#include "base/buffer.h"
#include "base/error.h"
#include "profile/profile.h"

#define NOT_A_PROFILE \
    "it is not a profile that Vigil reads (pprof, perf, gperftools, jemalloc or folded stacks)"

/* What a file says beyond its profile. Start with a zeroed one. */
struct file_notes {
    ARRAY(char *) warnings;
    ARRAY(uint64_t) inodes;          /* by mapping, where known and else 0 */
    char *drop_frames, *keep_frames; /* for profile_drop_frames(), or NULL */
};

__attribute__((format(printf, 2, 3))) void notes_warn(struct file_notes *notes, const char *format,
                                                      ...);
void notes_free(struct file_notes *notes);

/* NULL on failure. Errors and warnings read well after the file's name and a colon. Locations that
 * the file gives only as addresses have no lines. */
struct profile *profile_read(const void *bytes, size_t size, struct file_notes *notes,
                             struct error *error);

#endif
