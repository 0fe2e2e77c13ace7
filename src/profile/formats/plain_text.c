#include "profile/formats/plain_text.h"

#include "base/array.h"
#include "base/text/escape.h"

#include <iconv.h>

enum { SNIFFED = 4096, END_OF_FILE_MARK = 0x1a, BYTE_ORDER_MARK = 0xfeff, NO_BREAK_SPACE = 0xa0 };

/* UTF-16 and UTF-32 are known by their byte order marks. Anything else is taken as UTF-8. */
static void recode(const char *bytes, size_t size, struct buffer *out)
{
    if (size < 4 || (memcmp(bytes, "\xff\xfe", 2) != 0 && memcmp(bytes, "\xfe\xff", 2) != 0)) {
        buffer_add(out, bytes, size);
        return;
    }

    iconv_t recoder = iconv_open("UTF-8//IGNORE", bytes[2] || bytes[3] ? "UTF-16" : "UTF-32");
    size_t room = 2 * size;
    char *from = (char *)bytes, *to = buffer_reserve(out, room);

    /* It may return early after a character that it left out. */
    for (size_t before = 0; size != before;) {
        before = size;
        iconv(recoder, &from, &size, &to, &room);
    }
    out->size = (size_t)(to - out->bytes);
    iconv_close(recoder);
}

static bool looks_binary(const char *bytes, size_t size)
{
    size_t controls = 0;

    for (size_t i = 0; i < MIN(size, SNIFFED); i++)
        controls += (uint8_t)bytes[i] < ' ' && (!bytes[i] || !strchr("\t\n\r\f\033", bytes[i]));
    return controls > MIN(size, SNIFFED) / 16 || memchr(bytes, 0, size);
}

bool plain_text_decode(const char *bytes, size_t size, struct buffer *out)
{
    size_t kept = 0;

    recode(bytes, size, out);
    while (out->size &&
           (!out->bytes[out->size - 1] || out->bytes[out->size - 1] == END_OF_FILE_MARK))
        out->size--;

    char *text = buffer_text(out);

    if (!out->size || looks_binary(text, out->size))
        return false;
    for (const char *at = text, *end = text + out->size; at < end;) {
        const char *first = at;
        const uint32_t character = utf8_next(&at, end);

        if (character == '\r') {
            at += strspn(at, "\r");
            at += *at == '\n';
            text[kept++] = '\n';
        } else if (character == NO_BREAK_SPACE || (uint8_t)*first == NO_BREAK_SPACE) {
            text[kept++] = ' ';
        } else if (character != BYTE_ORDER_MARK) {
            while (first < at)
                text[kept++] = *first++;
        }
    }
    out->size = kept;
    return true;
}

char *next_line(char **text)
{
    if (!*text || !**text)
        return NULL;

    char *line = strsep(text, "\n"), *end = line + strlen(line);

    while (end > line && strchr(" \t\f", end[-1]))
        *--end = '\0';
    return line + strspn(line, " \t\f");
}
