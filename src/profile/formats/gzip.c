#include "profile/formats/gzip.h"

#include "profile/formats/limits.h"

#include <libdeflate.h>
#include <stdlib.h>
#include <string.h>
#define ZLIB_CONST
#include <zlib.h>

/* Higher levels take much longer on profiles, for files that are little smaller. */
enum { GZIP_WINDOW = 15 + 16, LEVEL = 1, STEP = 1 << 16 };

bool is_gzip(const void *bytes, size_t size)
{
    return size >= 2 && memcmp(bytes, "\x1f\x8b", 2) == 0;
}

void gzip_compress(const void *bytes, size_t size, struct buffer *out)
{
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(LEVEL);

    if (!compressor)
        abort();

    const size_t room = libdeflate_gzip_compress_bound(compressor, size);
    char *end = buffer_reserve(out, room);

    out->size += libdeflate_gzip_compress(compressor, size ? bytes : "", size, end, room);
    libdeflate_free_compressor(compressor);
}

/* By zlib, which can stop part of the way through a bomb. */
static int expand_step(z_stream *stream, struct buffer *out)
{
    stream->next_out = (Bytef *)buffer_reserve(out, STEP);
    stream->avail_out = STEP;

    const int status = inflate(stream, Z_NO_FLUSH);

    out->size += STEP - stream->avail_out;
    return status;
}

bool gzip_expand(const void *bytes, size_t size, struct buffer *out, struct error *error)
{
    z_stream stream = {.next_in = bytes, .avail_in = (uInt)size};
    int status = inflateInit2(&stream, GZIP_WINDOW);
    bool bomb = false;

    while (status == Z_OK && !bomb && out->size <= LIMIT_FILE_BYTES) {
        status = expand_step(&stream, out);
        if (status == Z_STREAM_END && is_gzip(stream.next_in, stream.avail_in))
            status = inflateReset(&stream);
        bomb = out->size > LIMIT_EXPANSION_FREE_BYTES + (size - stream.avail_in) * LIMIT_EXPANSION;
    }
    inflateEnd(&stream);
    if (bomb)
        return FAIL(error,
                    "it expands over %d times, as a gzip bomb does; if you trust it, gunzip it "
                    "first",
                    LIMIT_EXPANSION);
    if (out->size > LIMIT_FILE_BYTES)
        return FAIL(error, "it expands past the limit of %d MiB", LIMIT_FILE_BYTES >> 20);
    if (status == Z_BUF_ERROR)
        return FAIL(error, "it is cut short: its writer was killed, the disk was full, or a copy "
                           "did not finish");
    return status == Z_STREAM_END ||
           FAIL(error, "its gzip data is damaged; if it was copied as text, copy it as binary");
}
