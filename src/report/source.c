#include "report/source.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text/escape.h"

#include <sys/stat.h>

enum { LARGEST_SOURCE = 16 << 20, TAB_STOP = 4 };

/* Takes `path`. Files of no size are passed over: those of /proc can block a reader. */
static bool try_path(struct source *source, char *path)
{
    struct stat info;

    if (stat(path, &info) != 0 || !S_ISREG(info.st_mode) || !info.st_size ||
        !file_read(path, LARGEST_SOURCE, &source->text, NULL)) {
        free(path);
        return false;
    }
    source->path = path;
    source->modified = info.st_mtim;
    for (char *rest = buffer_text(&source->text), *line; rest && *rest;) {
        line = strsep(&rest, "\n");
        if (text_ends_with(line, "\r"))
            line[strlen(line) - 1] = '\0';
        ARRAY_PUSH(source->lines, line);
    }
    return true;
}

bool source_open(struct source *source, const char *name, const char *const *folders, size_t count)
{
    *source = (struct source){0};
    for (size_t i = 0; i < count; i++)
        for (const char *rest = name; rest; rest = strchr(rest, '/')) {
            rest += strspn(rest, "/");
            if (try_path(source, xasprintf("%s/%s", folders[i], rest)))
                return true;
        }
    return try_path(source, xstrdup(name));
}

void source_add_line(const struct source *source, size_t number, struct buffer *out)
{
    struct buffer spaced = {0};

    if (!number || number > source->lines.count)
        return;
    for (const char *at = source->lines.items[number - 1]; *at; at++)
        if (*at == '\t')
            buffer_printf(&spaced, "%*s", (int)(TAB_STOP - spaced.size % TAB_STOP), "");
        else
            buffer_add_byte(&spaced, *at);
    text_add_terminal(out, buffer_text(&spaced));
    buffer_free(&spaced);
}

enum source_doubt source_doubt(const struct source *source, int64_t taken, size_t last_line,
                               const char *binary)
{
    const int64_t modified = nanoseconds_of(source->modified);
    struct stat built;

    if (modified > taken)
        return SOURCE_AFTER_PROFILE;
    if (last_line > source->lines.count)
        return SOURCE_TOO_SHORT;
    /* Installed files have the times of their packages, which say nothing of each other. */
    return !text_starts_with(source->path, "/usr/") && stat(binary, &built) == 0 &&
                   modified > nanoseconds_of(built.st_mtim)
               ? SOURCE_AFTER_BUILD
               : SOURCE_FITS;
}

void source_close(struct source *source)
{
    free(source->path);
    ARRAY_FREE(source->lines);
    buffer_free(&source->text);
}
