/* Before 3.11 a code object has no qualified name, so the source says what encloses it. */
#ifndef VIGIL_RUNTIME_PYTHON_SCOPES_H
#define VIGIL_RUNTIME_PYTHON_SCOPES_H

#include "base/buffer.h"
#include "base/intern.h"

#include <sys/types.h>

/* Lines from `first` to the next span's. */
struct scope_span {
    uint32_t first;
    uint32_t outer, inner; /* prefixes: of what these lines define, and of what lies within that */
};

typedef ARRAY(struct scope_span) span_list;

/* A zeroed one is empty. */
struct scopes {
    struct intern_table paths, prefixes;
    ARRAY(span_list) files; /* by path */
};

void scopes_free(struct scopes *scopes);
/* Puts "Class." or "function.<locals>." before `name`, unless the file, as the process sees it, is
 * gone or has something else at that line. */
void scopes_qualify(struct scopes *scopes, pid_t pid, const char *path, uint32_t line,
                    struct buffer *name);

#endif
