/* The framing of a segment: a header, then chunks that each stand or fall alone. */
#ifndef VIGIL_RECORDING_CHUNK_H
#define VIGIL_RECORDING_CHUNK_H

#include "base/buffer.h"

#define SEGMENT_MAGIC "VIGILREC"
#define SEGMENT_SUFFIX ".segment"

enum { RECORDING_VERSION = 1, CHUNK_MAX_SIZE = 16 << 20 };

struct segment_header {
    char magic[8];
    uint32_t version;
};

struct segment_name {
    char text[24];
};

struct segment_name segment_name(uint32_t number);
bool is_segment_name(const char *name);

/* Keeps zstd's working memory between chunks. A zeroed one is ready. */
struct chunk_codec {
    void *packer, *unpacker;
};

void chunk_pack(struct chunk_codec *codec, const struct buffer *records, struct buffer *out);

/* Replaces `records` with those of the next whole chunk, or returns false at the end. Adds the
 * bytes that it had to pass over to `skipped`. */
bool chunk_unpack_next(struct chunk_codec *codec, struct cursor *in, struct buffer *records,
                       size_t *skipped);

void chunk_codec_free(struct chunk_codec *codec);

#endif
