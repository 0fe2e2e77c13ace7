/* Names from programs and users stay text in every output. Each function here takes any bytes and
 * adds valid UTF-8 to a buffer. Where a format cannot carry control characters, or a reader would
 * obey them, they are spelled out as \n, \x1b or \u202e. */
#ifndef VIGIL_BASE_TEXT_ESCAPE_H
#define VIGIL_BASE_TEXT_ESCAPE_H

#include "base/buffer.h"

enum { REPLACEMENT_CHARACTER = 0xfffd };

/* Reads the character at `*at`, which is before `end`, and steps past it. A byte that begins no
 * character reads as REPLACEMENT_CHARACTER. */
uint32_t utf8_next(const char **at, const char *end);
void utf8_add(struct buffer *out, uint32_t character);

/* Valid UTF-8 with no NUL. */
bool text_is_utf8(const char *bytes, size_t size);
void text_add_repaired(struct buffer *out, const char *bytes, size_t size);

/* For element content and quoted attributes, in HTML too. */
void text_add_xml(struct buffer *out, const char *text);
/* A whole JSON string, quotes included. It cannot close a <script> element or a CDATA section. */
void text_add_json(struct buffer *out, const char *text);
/* For the inside of a quoted label or tooltip. */
void text_add_dot(struct buffer *out, const char *text);
/* A whole field, quoted if need be. What a spreadsheet would take for a formula gets a '. */
void text_add_csv(struct buffer *out, const char *text);
void text_add_terminal(struct buffer *out, const char *text);

/* The terminal columns taken by text that has been through text_add_terminal(). */
size_t text_width(const char *text);

/* As text_add_terminal(), in at most `width` columns; returns how many it took. A long C++ or Rust
 * name loses its parameters, then its template arguments, then its outer scopes, then its end. */
size_t text_add_short_name(struct buffer *out, const char *name, size_t width);
/* Likewise, for a name that would be shortened to the same text as its `twins`, among which it may
 * be. It ends in the words that set it apart, as in Table<…>::insert ‹long›. */
size_t text_add_name_among(struct buffer *out, const char *name, size_t width,
                           const char *const *twins, size_t count);
/* Likewise, but it is the beginning that goes. */
size_t text_add_short_path(struct buffer *out, const char *path, size_t width);

/* Adds a name with <…> for its template arguments, and without scopes such as __cxx11::. Unlike the
 * others, it escapes nothing. */
void text_add_bare_name(struct buffer *out, const char *name);

bool text_starts_with(const char *text, const char *start);
bool text_ends_with(const char *text, const char *end);

#endif
