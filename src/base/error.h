/* A function that can fail returns false or NULL and fills a `struct error` with one line that
 * names the cause and the fix. Only the commands print it. */
#ifndef VIGIL_BASE_ERROR_H
#define VIGIL_BASE_ERROR_H

#include <stdbool.h>

/* Vigil's own statuses while it runs a command, as with env(1). */
enum { EXIT_VIGIL_FAILED = 125, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

struct error {
    char text[1024];
};

/* `error` may be NULL. Its old text may be among the arguments. Keeps errno. */
__attribute__((format(printf, 2, 3))) void error_set(struct error *error, const char *format, ...);

/* For `return FAIL(error, "...")`. */
#define FAIL(...) (error_set(__VA_ARGS__), false)

#endif
