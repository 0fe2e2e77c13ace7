#include "base/alloc.h"

#include "base/error.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

void (*when_out_of_memory)(void);

static void *checked(void *block)
{
    if (!block) {
        if (when_out_of_memory)
            when_out_of_memory();
        fputs("vigil: out of memory\n", stderr);
        _exit(EXIT_VIGIL_FAILED);
    }
    return block;
}

void *xmalloc(size_t size)
{
    return checked(malloc(size ? size : 1));
}

void *xcalloc(size_t count, size_t size)
{
    return checked(count && size ? calloc(count, size) : calloc(1, 1));
}

void *xrealloc(void *block, size_t count, size_t size)
{
    return checked(count && size ? reallocarray(block, count, size) : realloc(block, 1));
}

char *xstrdup(const char *text)
{
    return checked(strdup(text));
}

char *xvasprintf(const char *format, va_list args)
{
    char *text;

    return checked(vasprintf(&text, format, args) < 0 ? NULL : text);
}

char *xasprintf(const char *format, ...)
{
    return FORMATTED(format);
}
