/* Lines on standard error. Whatever the arguments hold, each call prints one line of plain text. */
#ifndef VIGIL_CLI_MESSAGES_H
#define VIGIL_CLI_MESSAGES_H

#include <stddef.h>

/* "vigil: ..." and "vigil: warning: ..." */
__attribute__((format(printf, 1, 2))) void print_error(const char *format, ...);
__attribute__((format(printf, 1, 2))) void print_warning(const char *format, ...);

/* "vigil: ...", for what is not a fault. */
__attribute__((format(printf, 1, 2))) void print_note(const char *format, ...);
/* Prints an error and exits with EXIT_TROUBLE. */
__attribute__((noreturn, format(printf, 1, 2))) void quit(const char *format, ...);

/* Finds which known word a mistyped one was meant to be. Set `typed`, then offer each. */
struct suggestion {
    const char *typed;
    const char *best; /* NULL if none is close */
    size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *known);

#endif
