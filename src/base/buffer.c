#include "base/buffer.h"

#include "base/array.h"

#include <stdio.h>

void buffer_grow(struct buffer *buffer, size_t extra)
{
    buffer->bytes = array_grow(buffer->bytes, &buffer->capacity, buffer->size + extra + 1, 1);
}

void buffer_add(struct buffer *buffer, const void *bytes, size_t size)
{
    if (size)
        memcpy(buffer_reserve(buffer, size), bytes, size);
    buffer->size += size;
}

void buffer_add_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, text, strlen(text));
}

void buffer_vprintf(struct buffer *buffer, const char *format, va_list args)
{
    char *at = buffer_reserve(buffer, 128);
    const size_t room = buffer->capacity - buffer->size;
    va_list again;

    va_copy(again, args);
    const int length = vsnprintf(at, room, format, args);

    if (length > 0 && (size_t)length >= room)
        vsnprintf(buffer_reserve(buffer, (size_t)length), (size_t)length + 1, format, again);
    va_end(again);
    buffer->size += (size_t)MAX(length, 0);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    buffer_vprintf(buffer, format, args);
    va_end(args);
}

char *buffer_text(struct buffer *buffer)
{
    *buffer_reserve(buffer, 0) = '\0';
    return buffer->bytes;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (struct buffer){0};
}

static void run_out(struct cursor *cursor)
{
    cursor->at = cursor->end;
    cursor->failed = true;
}

uint64_t cursor_long_varint(struct cursor *cursor)
{
    uint64_t value = 0;

    for (int shift = 0; shift < 64 && cursor->at < cursor->end; shift += 7) {
        const uint8_t byte = *cursor->at++;

        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    run_out(cursor);
    return 0;
}

const void *cursor_bytes(struct cursor *cursor, uint64_t size)
{
    const uint8_t *bytes = cursor->at;

    if (size > cursor_left(cursor)) {
        run_out(cursor);
        return NULL;
    }
    if (size)
        cursor->at += size;
    return bytes;
}
