/* UTF-8, and one escaping loop that each output format gives its special characters to. */
#include "base/text/escape.h"

#include <string.h>

uint32_t utf8_next(const char **at, const char *end)
{
    static const uint32_t smallest[] = {0, 0x80, 0x800, 0x10000};
    const uint8_t first = (uint8_t)(*at)[0];
    const char *rest = ++*at;

    if (first < 0x80)
        return first;

    const int extra = first >= 0xf0 ? 3 : first >= 0xe0 ? 2 : 1;
    uint32_t character = first & (0x3f >> extra);

    if (first < 0xc0 || first > 0xf4 || end - rest < extra)
        return REPLACEMENT_CHARACTER;
    for (int i = 0; i < extra; i++) {
        if ((rest[i] & 0xc0) != 0x80)
            return REPLACEMENT_CHARACTER;
        character = character << 6 | (rest[i] & 0x3f);
    }
    if (character < smallest[extra] || character > 0x10ffff || character >> 11 == 0xd800 >> 11)
        return REPLACEMENT_CHARACTER;
    *at += extra;
    return character;
}

void utf8_add(struct buffer *out, uint32_t character)
{
    static const uint8_t marks[] = {0, 0xc0, 0xe0, 0xf0};
    int extra = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);

    buffer_add_byte(out, (int)(marks[extra] | character >> 6 * extra));
    while (extra--)
        buffer_add_byte(out, (int)(0x80 | (character >> 6 * extra & 0x3f)));
}

bool text_is_utf8(const char *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        const char *at = bytes + done;

        if ((int8_t)*at > 0) {
            done++;
            continue;
        }
        utf8_next(&at, bytes + size);
        if (at == bytes + done + 1)
            return false;
        done = (size_t)(at - bytes);
    }
    return true;
}

void text_add_repaired(struct buffer *out, const char *bytes, size_t size)
{
    for (const char *at = bytes; size && at < bytes + size;) {
        const uint32_t character = utf8_next(&at, bytes + size);

        utf8_add(out, character ? character : REPLACEMENT_CHARACTER);
    }
}

/* Control codes, line separators, changes of direction, and the two that XML forbids. */
static bool is_control(uint32_t c)
{
    return c < 0x20 || (c >= 0x7f && c < 0xa0) || (c >= 0x2028 && c <= 0x202e) ||
           (c >= 0x2066 && c <= 0x2069) || c == 0xfffe || c == 0xffff;
}

/* Each character of `special` is written as its entry in `escapes`. */
static void add_escaped(struct buffer *out, const char *text, const char *special,
                        const char *const *escapes, const char *backslash)
{
    for (const char *end = text + strlen(text); text < end;) {
        const char *plain = text;

        while (*text >= ' ' && *text < 0x7f && !(*special && strchr(special, *text)))
            text++;
        buffer_add(out, plain, (size_t)(text - plain));
        if (text == end)
            break;

        const uint32_t character = utf8_next(&text, end);
        const char *found = character < 0x80 ? strchr(special, (int)character) : NULL;

        if (found)
            buffer_add_text(out, escapes[found - special]);
        else if (character == '\n' || character == '\t')
            buffer_printf(out, "%s%c", backslash, character == '\n' ? 'n' : 't');
        else if (is_control(character))
            buffer_printf(out, character < 0x100 ? "%sx%02x" : "%su%04x", backslash, character);
        else
            utf8_add(out, character);
    }
}

void text_add_xml(struct buffer *out, const char *text)
{
    add_escaped(out, text, "<>&\"'", (const char *[]){"&lt;", "&gt;", "&amp;", "&quot;", "&#39;"},
                "\\");
}

/* Graphviz expands entities in labels, so an ampersand has to be one. */
void text_add_dot(struct buffer *out, const char *text)
{
    add_escaped(out, text, "\"\\&", (const char *[]){"\\\"", "\\\\", "&amp;"}, "\\\\");
}

void text_add_terminal(struct buffer *out, const char *text)
{
    add_escaped(out, text, "", (const char *[]){""}, "\\");
}

void text_add_csv(struct buffer *out, const char *text)
{
    const bool quoted = strpbrk(text, ",;\"") != NULL;

    if (quoted)
        buffer_add_byte(out, '"');
    if (*text && strchr("=+-@", *text))
        buffer_add_byte(out, '\'');
    add_escaped(out, text, "\"", (const char *[]){"\"\""}, "\\");
    if (quoted)
        buffer_add_byte(out, '"');
}

void text_add_json(struct buffer *out, const char *text)
{
    buffer_add_byte(out, '"');
    for (const char *end = text + strlen(text); text < end;) {
        const char *plain = text;

        while (*text >= ' ' && *text < 0x7f && *text != '"' && *text != '\\' && *text != '<' &&
               *text != ']')
            text++;
        buffer_add(out, plain, (size_t)(text - plain));
        if (text == end)
            break;

        const uint32_t character = utf8_next(&text, end);

        if (character == '"' || character == '\\')
            buffer_printf(out, "\\%c", (int)character);
        else if (is_control(character) || (character == '<' && (*text == '/' || *text == '!')) ||
                 (character == ']' && text_starts_with(text, "]>")))
            buffer_printf(out, "\\u%04x", character);
        else
            utf8_add(out, character);
    }
    buffer_add_byte(out, '"');
}

bool text_starts_with(const char *text, const char *start)
{
    while (*start && *text == *start)
        text++, start++;
    return !*start;
}

bool text_ends_with(const char *text, const char *end)
{
    const size_t length = strlen(text), wanted = strlen(end);

    return length >= wanted && strcmp(text + length - wanted, end) == 0;
}
