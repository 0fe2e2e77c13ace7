/* Lines on standard error. Whatever the arguments hold, each call prints one line of plain text. */
#ifndef VIGIL_CLI_MESSAGES_H
#define VIGIL_CLI_MESSAGES_H

#include "cli/commands.h"

#include <stdlib.h>

enum tone { TONE_NOTE, TONE_WARNING, TONE_ERROR };

/* "vigil: ..." or "vigil: warning: ..." */
__attribute__((format(printf, 2, 3))) void print_message(enum tone tone, const char *format, ...);

#define print_note(...) print_message(TONE_NOTE, __VA_ARGS__)
#define print_warning(...) print_message(TONE_WARNING, __VA_ARGS__)
#define print_error(...) print_message(TONE_ERROR, __VA_ARGS__)
#define quit(...) (print_error(__VA_ARGS__), exit(EXIT_TROUBLE))

/* Finds which known word a mistyped one was meant to be. Set `typed`, then offer each. */
struct suggestion {
    const char *typed;
    const char *best; /* NULL if none is close */
    size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *known);

#endif
