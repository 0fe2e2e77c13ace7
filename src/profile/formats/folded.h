/* Folded stacks: a line of "root;...;leaf COUNT" for each stack. */
#ifndef VIGIL_PROFILE_FORMATS_FOLDED_H
#define VIGIL_PROFILE_FORMATS_FOLDED_H

#include "profile/formats/formats.h"

/* Fills an empty profile from the output of plain_text_decode(), which it spoils. */
bool folded_read(struct profile *profile, char *text, struct file_notes *notes,
                 struct error *error);

/* Adds sorted lines to `out`. The format has no escapes, so a semicolon in a name becomes a colon.
 * Returns how many stacks were left out for being negative. */
size_t folded_write(const struct profile *profile, size_t column, struct buffer *out);

#endif
