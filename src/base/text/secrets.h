/* Command lines without their passwords. docs/outputs.md says what counts as one. */
#ifndef VIGIL_BASE_TEXT_SECRETS_H
#define VIGIL_BASE_TEXT_SECRETS_H

#include "base/buffer.h"

#define SECRET_MASK "***"

/* Adds the arguments, which end with NULL, with `separator` between them and SECRET_MASK in place
 * of each secret. An argument may itself be a command line, as after `sh -c`. */
void text_add_masked_command(struct buffer *out, const char *const *arguments, char separator);
/* Likewise for the content of /proc/PID/cmdline. */
void text_add_masked_cmdline(struct buffer *out, struct buffer *cmdline, char separator);

#endif
