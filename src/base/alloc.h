/* Allocation that cannot fail: out of memory ends Vigil with one line and status 125. Sizes that
 * come from outside must be checked against a stated limit first. Not for the agent. */
#ifndef VIGIL_BASE_ALLOC_H
#define VIGIL_BASE_ALLOC_H

#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define NEW(type) ((type *)xcalloc(1, sizeof(type)))

__attribute__((returns_nonnull)) void *xmalloc(size_t size);
__attribute__((returns_nonnull)) void *xcalloc(size_t count, size_t size);
__attribute__((returns_nonnull)) void *xrealloc(void *block, size_t count, size_t size);
__attribute__((returns_nonnull)) char *xstrdup(const char *text);
__attribute__((returns_nonnull, format(printf, 1, 2))) char *xasprintf(const char *format, ...);

/* If set, it gets the chance to end the process in another way. */
extern void (*when_out_of_memory)(void);

char *xvasprintf(const char *format, va_list args);

/* In a function whose last named parameter is `format`: the text, which the caller frees. */
#define FORMATTED(format)                        \
    ({                                           \
        va_list args_;                           \
        va_start(args_, format);                 \
        char *text_ = xvasprintf(format, args_); \
        va_end(args_);                           \
        text_;                                   \
    })

#endif
