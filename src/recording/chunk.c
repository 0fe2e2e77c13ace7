#include "recording/chunk.h"

#include "base/alloc.h"

#include <libdeflate.h>
#include <stdio.h>
#include <string.h>
#include <zstd.h>

enum { COMPRESSION_LEVEL = 1 };

static const char chunk_magic[4] = {'\xf0', 'V', 'C', 'K'};

/* The header has a checksum of its own, so that a search past damage is linear. */
struct chunk_header {
    char magic[4];
    uint32_t packed_size, size, checksum, header_checksum;
};

struct segment_name segment_name(uint32_t number)
{
    struct segment_name name;

    snprintf(name.text, sizeof name.text, "%06u" SEGMENT_SUFFIX, number);
    return name;
}

bool is_segment_name(const char *name)
{
    const size_t digits = strspn(name, "0123456789");

    return digits > 0 && strcmp(name + digits, SEGMENT_SUFFIX) == 0;
}

static uint32_t checksum(const void *bytes, size_t size)
{
    return libdeflate_crc32(0, bytes, size);
}

static uint32_t header_checksum(const struct chunk_header *header)
{
    return checksum(header, offsetof(struct chunk_header, header_checksum));
}

void chunk_pack(struct chunk_codec *codec, const struct buffer *records, struct buffer *out)
{
    const size_t room = ZSTD_compressBound(records->size);
    struct chunk_header header = {.size = (uint32_t)records->size};
    char *start = buffer_reserve(out, sizeof header + room), *packed = start + sizeof header;

    if (!codec->packer && !(codec->packer = ZSTD_createCCtx()))
        return;

    const size_t packed_size = ZSTD_compressCCtx(codec->packer, packed, room, records->bytes,
                                                 records->size, COMPRESSION_LEVEL);

    if (ZSTD_isError(packed_size))
        return;
    memcpy(header.magic, chunk_magic, sizeof chunk_magic);
    header.packed_size = (uint32_t)packed_size;
    header.checksum = checksum(packed, packed_size);
    header.header_checksum = header_checksum(&header);
    memcpy(start, &header, sizeof header);
    out->size += sizeof header + packed_size;
}

static bool unpack_here(struct chunk_codec *codec, struct cursor *in, struct buffer *records)
{
    struct chunk_header header;

    if (cursor_left(in) < sizeof header)
        return false;
    memcpy(&header, in->at, sizeof header);

    const uint8_t *packed = in->at + sizeof header;

    if (memcmp(header.magic, chunk_magic, sizeof chunk_magic) != 0 ||
        header.header_checksum != header_checksum(&header) || header.size > CHUNK_MAX_SIZE ||
        header.packed_size > cursor_left(in) - sizeof header ||
        header.checksum != checksum(packed, header.packed_size))
        return false;
    if (!codec->unpacker && !(codec->unpacker = ZSTD_createDCtx()))
        return false;
    records->size = 0;
    if (ZSTD_decompressDCtx(codec->unpacker, buffer_reserve(records, header.size), header.size,
                            packed, header.packed_size) != header.size)
        return false;
    records->size = header.size;
    in->at = packed + header.packed_size;
    return true;
}

bool chunk_unpack_next(struct chunk_codec *codec, struct cursor *in, struct buffer *records,
                       size_t *skipped)
{
    while (cursor_left(in) > 0) {
        if (unpack_here(codec, in, records))
            return true;

        const uint8_t *next =
            memmem(in->at + 1, cursor_left(in) - 1, chunk_magic, sizeof chunk_magic);

        next = next ? next : in->end;
        *skipped += (size_t)(next - in->at);
        in->at = next;
    }
    return false;
}

void chunk_codec_free(struct chunk_codec *codec)
{
    ZSTD_freeCCtx(codec->packer);
    ZSTD_freeDCtx(codec->unpacker);
    *codec = (struct chunk_codec){0};
}
