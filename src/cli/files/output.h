/* Where the file commands write. On any trouble these print one line and exit with EXIT_TROUBLE. */
#ifndef VIGIL_CLI_FILES_OUTPUT_H
#define VIGIL_CLI_FILES_OUTPUT_H

#include "cli/files/input.h"

enum output_format { OUTPUT_PPROF, OUTPUT_FOLDED };

/* Which of `suffixes` the path has, in either case and before any ".gz". NULL ends the list, and
 * means none. */
const char *output_suffix(const char *path, const char *const *suffixes);
/* The format that --to names, or with NULL the one that the path suggests. */
enum output_format output_format_of(const char *path, const char *name);
/* Folded stacks get the default sample type, and names for their addresses. */
void write_profile(const char *path, enum output_format format, struct profile *profile);

/* Writes a file whole, or standard output for "-", and frees `content`. A name that ends in ".gz"
 * gets gzip. */
void write_output(const char *path, struct buffer *content);
/* The same for an SVG picture; with no `path`, as NAME.SUFFIX in the current folder, saying so. */
void write_picture(const char *path, const struct input *input, const char *suffix,
                   struct buffer *content);

#endif
