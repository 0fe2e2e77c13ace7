#include "runtime/python/scopes.h"

#include "base/file.h"
#include "base/text/escape.h"
#include "symbols/elf/image.h"

#include <ctype.h>
#include <unistd.h>

enum { LARGEST_FILE = 4 << 20, DEEPEST = 100 /* as in Python */ };

void scopes_free(struct scopes *scopes)
{
    ARRAY_EACH (spans, scopes->files)
        ARRAY_FREE(*spans);
    ARRAY_FREE(scopes->files);
    intern_free(&scopes->paths);
    intern_free(&scopes->prefixes);
}

static const char *skip_string(const char *at, uint32_t *line)
{
    const char *quote = at;
    const size_t width = at[1] == *at && at[2] == *at ? 3 : 1;

    for (at += width; *at && strncmp(at, quote, width) != 0; at++) {
        at += *at == '\\' && at[1];
        *line += *at == '\n';
    }
    return *at ? at + width : at;
}

/* Returns the start of the next line that does not continue this statement. */
static const char *skip_statement(const char *at, uint32_t *line)
{
    for (int brackets = 0; *at;) {
        if (*at == '"' || *at == '\'') {
            at = skip_string(at, line);
        } else if (*at == '#') {
            at += strcspn(at, "\n");
        } else if (*at == '\\') {
            at += 1 + (at[1] == '\r');
            *line += *at == '\n';
            at += *at != '\0';
        } else {
            brackets += (strchr("([{", *at) != NULL) - (strchr(")]}", *at) != NULL);
            *line += *at == '\n';
            if (*at++ == '\n' && brackets <= 0)
                break;
        }
    }
    return at;
}

static const char *after_keyword(const char *at, const char *keyword)
{
    const size_t length = strlen(keyword);

    return strncmp(at, keyword, length) == 0 && isblank((unsigned char)at[length])
               ? at + length + strspn(at + length, " \t")
               : NULL;
}

/* The prefix for what lies within the statement: `outer` itself unless that is a definition. */
static uint32_t prefix_within(struct scopes *scopes, const char *statement, uint32_t outer)
{
    const char *after_async = after_keyword(statement, "async");
    const char *function = after_keyword(after_async ? after_async : statement, "def");
    const char *name = function ? function : after_keyword(statement, "class");

    if (!name)
        return outer;

    char *text =
        xasprintf("%s%.*s.%s", (const char *)interned_bytes(&scopes->prefixes, outer),
                  (int)MIN(strcspn(name, "(: \t\r\n\\"), 256), name, function ? "<locals>." : "");
    const uint32_t inner = intern_text(&scopes->prefixes, text);

    free(text);
    return inner;
}

static void find_spans(struct scopes *scopes, const char *at, span_list *spans)
{
    struct {
        size_t indent;
        uint32_t prefix;
    } open[DEEPEST + 1] = {{0, intern_text(&scopes->prefixes, "")}};
    size_t depth = 0;
    uint32_t decorated_from = 0;

    for (uint32_t line = 1; *at; at = skip_statement(at, &line)) {
        const size_t indent = strspn(at, " \t");

        if (strchr("#\r\n\f", at[indent]))
            continue;
        while (depth && indent <= open[depth].indent)
            depth--;
        if (at[indent] == '@') {
            decorated_from = decorated_from ? decorated_from : line;
            continue;
        }

        const struct scope_span span = {decorated_from ? decorated_from : line, open[depth].prefix,
                                        prefix_within(scopes, at + indent, open[depth].prefix)};

        decorated_from = 0;
        if (span.inner != span.outer || !spans->count ||
            spans->items[spans->count - 1].outer != span.outer ||
            spans->items[spans->count - 1].inner != span.inner)
            ARRAY_PUSH(*spans, span);
        if (span.inner != span.outer && depth < DEEPEST) {
            open[++depth].indent = indent;
            open[depth].prefix = span.inner;
        }
    }
}

static const span_list *spans_of(struct scopes *scopes, pid_t pid, const char *path)
{
    const uint32_t index = intern_text(&scopes->paths, path);

    if (index < scopes->files.count)
        return &scopes->files.items[index];

    span_list *spans = ARRAY_AT(scopes->files, index);
    char *seen = xasprintf("/proc/%d/%s/%s", pid, *path == '/' ? "root" : "cwd", path);
    struct stat status;
    int fd = open_regular(seen, &status);

    if (fd < 0 && *path == '/') /* The process has ended. */
        fd = open_regular(path, &status);
    if (fd >= 0 && status.st_size <= LARGEST_FILE) {
        char *text = xcalloc((size_t)status.st_size + 1, 1);

        if (read(fd, text, (size_t)status.st_size) > 0)
            find_spans(scopes, text, spans);
        free(text);
    }
    if (fd >= 0)
        close(fd);
    free(seen);
    return spans;
}

void scopes_qualify(struct scopes *scopes, pid_t pid, const char *path, uint32_t line,
                    struct buffer *name)
{
    const char *own = buffer_text(name);
    const struct scope_span *span = NULL;

    if (*path == '<' || strcmp(own, "<module>") == 0)
        return;

    const span_list *spans = spans_of(scopes, pid, path);

    ARRAY_EACH (each, *spans)
        span = each->first <= line ? each : span;
    if (!span)
        return;

    const char *outer = interned_bytes(&scopes->prefixes, span->outer);
    const char *defined =
        (const char *)interned_bytes(&scopes->prefixes, span->inner) + strlen(outer);

    /* A lambda or a comprehension has no statement of its own. */
    if (*own == '<' ? *defined != '\0'
                    : !text_starts_with(defined, own) || defined[strlen(own)] != '.')
        return;

    char *qualified = xasprintf("%s%s", outer, own);

    name->size = 0;
    buffer_add_text(name, qualified);
    free(qualified);
}
