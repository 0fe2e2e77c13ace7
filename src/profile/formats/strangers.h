/* Files that are given in place of a profile, by mistake or in hope. Each function returns what the
 * file is and what to do about it, or NULL. */
#ifndef VIGIL_PROFILE_FORMATS_STRANGERS_H
#define VIGIL_PROFILE_FORMATS_STRANGERS_H

#include <stddef.h>

const char *stranger_by_first_bytes(const char *bytes, size_t size);
/* Takes the output of plain_text_decode(). Many of these have lines that end in a number. */
const char *stranger_by_lines(const char *text);

#endif
