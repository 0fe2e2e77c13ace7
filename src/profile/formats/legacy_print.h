/* Writes gperftools' text form of a heap profile. */
#ifndef VIGIL_PROFILE_FORMATS_LEGACY_PRINT_H
#define VIGIL_PROFILE_FORMATS_LEGACY_PRINT_H

#include "base/buffer.h"
#include "profile/profile.h"

/* `heap` has the columns of a run's heap profile. The form has no names: the addresses are those of
 * the profile's own mappings, which are listed after the samples. */
void legacy_print_heap(const struct profile *heap, struct buffer *out);

#endif
