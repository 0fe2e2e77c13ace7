/* The gzip container, through zlib. */
#ifndef VIGIL_PROFILE_FORMATS_GZIP_H
#define VIGIL_PROFILE_FORMATS_GZIP_H

#include "base/buffer.h"
#include "base/error.h"

bool is_gzip(const void *bytes, size_t size);
/* Both add to `out`. Sizes are below 4 GiB. */
void gzip_compress(const void *bytes, size_t size, struct buffer *out);
/* Stops as soon as the output passes the limits of profile/limits.h. */
bool gzip_expand(const void *bytes, size_t size, struct buffer *out, struct error *error);

#endif
