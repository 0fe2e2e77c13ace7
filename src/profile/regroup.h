/* Profiles whose "functions" are something else, such as files or threads, so that every report on
 * functions works on those too. The results keep all columns and no labels; the caller frees them.
 */
#ifndef VIGIL_PROFILE_REGROUP_H
#define VIGIL_PROFILE_REGROUP_H

#include "base/buffer.h"
#include "profile/profile.h"

/* Adds a frame's new name to `name`. */
typedef void frame_namer(const struct profile *profile, const struct location *location,
                         const struct function *function, struct buffer *name, void *context);

/* A frame's place is its file, line and module. */
struct profile *rename_frames(const struct profile *profile, frame_namer *namer, void *context,
                              bool keeps_places);
struct profile *regroup_by_file(const struct profile *profile);
struct profile *regroup_by_module(const struct profile *profile);
/* Each stack becomes one frame: the label's value. A pid or tid is followed by its name. */
struct profile *regroup_by_label(const struct profile *profile, const char *key);

/* The last part of the path of a location's mapping, or "". */
const char *module_name(const struct profile *profile, uint32_t mapping);
/* Names each location that has no lines by its address: module+0xOFFSET, or 0xADDRESS. Names
 * empty stacks too. */
void profile_name_addresses(struct profile *profile);

#endif
