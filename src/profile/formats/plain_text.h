/* Text files as editors and shells save them. */
#ifndef VIGIL_PROFILE_FORMATS_PLAIN_TEXT_H
#define VIGIL_PROFILE_FORMATS_PLAIN_TEXT_H

#include "base/buffer.h"

/* Adds the text to `out`, which must be empty, as UTF-8 with \n line ends and no byte order marks.
 * Takes UTF-8, and UTF-16 with its mark. False if the bytes are not text. */
bool plain_text_decode(const char *bytes, size_t size, struct buffer *out);

/* The line at `*text` without the spaces around it, or NULL at the end. Moves `*text` on, to NULL
 * if the line had no line end. Writes NULs into the text. */
char *next_line(char **text);

#endif
