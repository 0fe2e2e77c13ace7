#include "cli/files/perf_data.h"

#include "base/clock.h"
#include "base/file.h"
#include "report/tool.h"

#include <errno.h>
#include <string.h>

#define SIGNATURE "PERFILE2"

enum { PATIENCE_SECONDS = 3600 };

bool read_through_perf(const char *path, size_t limit, struct buffer *into, struct error *error)
{
    if (!file_read(path, limit, into, error))
        return false;
    if (into->size < strlen(SIGNATURE) || memcmp(into->bytes, SIGNATURE, strlen(SIGNATURE)) != 0)
        return true;

    /* A pipe cannot be read again. */
    const bool is_file = file_type(path) == S_IFREG;
    char *input = is_file ? (char *)path : "/dev/stdin";
    struct error failure;
    struct tool perf;
    const bool has_started =
        tool_start(&perf, (char *[]){"perf", "script", "-F", "+pid", "-i", input, NULL},
                   is_file ? &(struct buffer){0} : into, PATIENCE_SECONDS * SECOND);

    if (!has_started)
        return FAIL(error,
                    "%s: it is perf's own format, and perf cannot be run (%s); install it, or give "
                    "what `perf script` prints where it was recorded",
                    path, strerror(errno));
    into->size = 0;
    perf.most_output = limit;
    if (!tool_finish(&perf, into, &failure))
        return FAIL(error, "%s: `perf script` cannot read it: %s", path, failure.text);
    return into->size || FAIL(error, "%s: perf recorded no samples", path);
}
