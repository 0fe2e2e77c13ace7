/* perf.data needs perf's own unwinder and its cache of binaries, so perf reads it. */
#ifndef VIGIL_CLI_FILES_PERF_DATA_H
#define VIGIL_CLI_FILES_PERF_DATA_H

#include "base/buffer.h"
#include "base/error.h"

/* As file_read(), but a perf.data yields what `perf script` prints of it. */
bool read_through_perf(const char *path, size_t limit, struct buffer *into, struct error *error);

#endif
