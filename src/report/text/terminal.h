/* What a stream can show. */
#ifndef VIGIL_REPORT_TEXT_TERMINAL_H
#define VIGIL_REPORT_TEXT_TERMINAL_H

#include <stdbool.h>
#include <stddef.h>

struct terminal {
    bool interactive; /* a terminal, and not a dumb one */
    bool colour;
    size_t width; /* the window's; else COLUMNS; else 100. At least 40. */
    /* Escape codes, all "" without colour. */
    const char *bold, *dim, *red, *green, *yellow, *cyan, *reset;
};

/* Colour needs a terminal, and NO_COLOR unset or empty. */
struct terminal terminal_of(int fd);

#endif
