/* What `perf script` prints, with its usual fields or most other choices of them. */
#ifndef VIGIL_PROFILE_FORMATS_PERF_SCRIPT_H
#define VIGIL_PROFILE_FORMATS_PERF_SCRIPT_H

#include "profile/formats/formats.h"

/* Both take the output of plain_text_decode(). */
bool is_perf_script(const char *text);
/* Fills an empty profile. */
bool perf_script_read(struct profile *profile, const char *text, struct file_notes *notes,
                      struct error *error);

#endif
