/* A growable run of bytes, and a bounds-checked reader of one. */
#ifndef VIGIL_BASE_BUFFER_H
#define VIGIL_BASE_BUFFER_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A zeroed buffer is empty. */
struct buffer {
    char *bytes;
    size_t size, capacity;
};

void buffer_grow(struct buffer *buffer, size_t extra);

/* Makes room for `extra` more bytes and a NUL, and returns where they go. `size` is unchanged. */
__attribute__((returns_nonnull)) static inline char *buffer_reserve(struct buffer *buffer,
                                                                    size_t extra)
{
    if (!buffer->bytes || buffer->size + extra >= buffer->capacity)
        buffer_grow(buffer, extra);
    return buffer->bytes + buffer->size;
}

static inline void buffer_add_byte(struct buffer *buffer, int byte)
{
    *buffer_reserve(buffer, 1) = (char)byte;
    buffer->size++;
}

static inline void buffer_add_varint(struct buffer *buffer, uint64_t value)
{
    enum { LONGEST = 10 };
    char *const start = buffer_reserve(buffer, LONGEST), *at = start;

    for (; value >= 0x80; value >>= 7)
        *at++ = (char)(value | 0x80);
    *at++ = (char)value;
    buffer->size += (size_t)(at - start);
}

void buffer_add(struct buffer *buffer, const void *bytes, size_t size);
void buffer_add_text(struct buffer *buffer, const char *text);
__attribute__((format(printf, 2, 3))) void buffer_printf(struct buffer *buffer, const char *format,
                                                         ...);
void buffer_vprintf(struct buffer *buffer, const char *format, va_list args);
/* The content with a NUL after it, valid until the next change. */
__attribute__((returns_nonnull)) char *buffer_text(struct buffer *buffer);
void buffer_free(struct buffer *buffer);

/* Reading past the end gives 0 or NULL, and sets `failed` for good. */
struct cursor {
    const uint8_t *at, *end;
    bool failed;
};

static inline struct cursor cursor_over(const void *bytes, size_t size)
{
    return (struct cursor){bytes, size ? (const uint8_t *)bytes + size : bytes, false};
}

static inline size_t cursor_left(const struct cursor *cursor)
{
    return (size_t)(cursor->end - cursor->at);
}

uint64_t cursor_long_varint(struct cursor *cursor);

static inline uint64_t cursor_varint(struct cursor *cursor)
{
    return cursor->at < cursor->end && *cursor->at < 0x80 ? *cursor->at++
                                                          : cursor_long_varint(cursor);
}

const void *cursor_bytes(struct cursor *cursor, uint64_t size);

#endif
