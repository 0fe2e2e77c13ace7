/* pprof's file format: one protocol buffer, usually gzipped. */
#ifndef VIGIL_PROFILE_FORMATS_PPROF_H
#define VIGIL_PROFILE_FORMATS_PPROF_H

#include "base/buffer.h"
#include "base/error.h"
#include "profile/profile.h"

/* Adds the file's bytes to `gzipped`. Ids are 1 to N in table order. */
void pprof_encode(const struct profile *profile, struct buffer *gzipped);

/* Takes gzipped or plain bytes, and trusts nothing in them. NULL on failure, with an error that
 * reads well after the file's name and a colon. */
struct profile *pprof_decode(const void *bytes, size_t size, struct error *error);
/* For plain bytes. It also notes the frames that the file wants dropped, unless `notes` is NULL. */
struct file_notes;
struct profile *pprof_read(const void *bytes, size_t size, struct file_notes *notes,
                           struct error *error);

/* Whether the file is a profile of one of Vigil's recordings, which all name their command. */
bool is_profile_by_vigil(const char *path);

#endif
