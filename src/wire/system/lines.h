/* Reads a file of /proc line by line, in little stack and with no allocation. */
#ifndef VIGIL_WIRE_SYSTEM_LINES_H
#define VIGIL_WIRE_SYSTEM_LINES_H

#include <stdbool.h>

enum { LONGEST_LINE = 255 };

/* Longer lines are cut. False if the file cannot be read. */
__attribute__((visibility("hidden"))) bool
lines_read(const char *path, void (*take)(const char *line, void *context), void *context);

#endif
