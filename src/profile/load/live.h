/* Profiles from a recording that is still being written, for any thread but the recorder's. The
 * cost follows the range, one segment before it and the live state. Callers take turns, so memory
 * stays bounded however many there are. */
#ifndef VIGIL_PROFILE_LOAD_LIVE_H
#define VIGIL_PROFILE_LOAD_LIVE_H

#include "profile/load/run.h"
#include "recording/live_reader.h"

/* The range's start must be held. Waits up to `patience` for names. NULL on failure; else the
 * caller frees it.
 *
 * The samples of a heap profile have no labels that could change from one profile to the next
 * (thread, tid, pid, bytes, command, title). */
struct profile *live_profile(struct live_reader *live_reader, enum run_profile kind,
                             struct range range, int64_t patience, struct error *error);

/* Frees `profile`, and returns it without the samples whose values are all zero. */
struct profile *live_without_zeros(struct profile *profile);
/* `later` less `earlier`, without the samples that come to nothing. Frees both. */
struct profile *live_difference(struct profile *later, struct profile *earlier);

#endif
