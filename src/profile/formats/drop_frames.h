/* pprof's drop_frames and keep_frames, which hide the insides of an allocator or a profiler. */
#ifndef VIGIL_PROFILE_FORMATS_DROP_FRAMES_H
#define VIGIL_PROFILE_FORMATS_DROP_FRAMES_H

#include "profile/formats/formats.h"

/* Ends each stack above the outermost function that the file's notes drop, except at its root. It
 * needs the names. Replaces `*profile` if there is anything to drop. */
void profile_drop_frames(struct profile **profile, struct file_notes *notes);

#endif
