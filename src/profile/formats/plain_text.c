#include "profile/formats/plain_text.h"

#include "base/array.h"
#include "base/text/escape.h"

#include <errno.h>
#include <iconv.h>

enum { SNIFFED = 4096, END_OF_FILE_MARK = 0x1a };

/* NULL for UTF-8, damaged or not. */
static const char *encoding_of(const char *bytes, size_t size)
{
    size_t zeros[2] = {0}, sniffed = MIN(size, SNIFFED);
    bool high_bytes = false;

    if (size >= 4 && memcmp(bytes, "\xff\xfe\0\0", 4) == 0)
        return "UTF-32LE";
    if (size >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0))
        return *bytes == '\xff' ? "UTF-16LE" : "UTF-16BE";
    for (size_t i = 0; i < sniffed; i++)
        zeros[i % 2] += !bytes[i];
    for (int odd = 0; odd < 2; odd++)
        if (zeros[odd] > sniffed / 3 && zeros[!odd] <= sniffed / 50)
            return odd ? "UTF-16LE" : "UTF-16BE";
    for (const char *at = bytes; at < bytes + size;) {
        const char *first = at;

        if ((int8_t)*at >= 0) {
            at++;
            continue;
        }
        utf8_next(&at, bytes + size);
        if (at > first + 1)
            return NULL;
        high_bytes = true;
    }
    return high_bytes ? "WINDOWS-1252" : NULL;
}

static void recode(const char *encoding, const char *bytes, size_t size, struct buffer *out)
{
    iconv_t recoder = encoding ? iconv_open("UTF-8", encoding) : (iconv_t)-1;

    if (recoder == (iconv_t)-1) {
        buffer_add(out, bytes, size);
        return;
    }
    for (char *from = (char *)bytes; size;) {
        size_t room = SNIFFED * 16;
        char *to = buffer_reserve(out, room);
        const bool bad = iconv(recoder, &from, &size, &to, &room) == (size_t)-1 && errno != E2BIG;
        const size_t skipped = MIN(size, *encoding == 'U' ? 2U : 1U);

        out->size = (size_t)(to - out->bytes);
        if (bad) {
            utf8_add(out, REPLACEMENT_CHARACTER);
            from += skipped;
            size -= skipped;
        }
    }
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

    recode(encoding_of(bytes, size), bytes, size, out);
    while (out->size &&
           (!out->bytes[out->size - 1] || out->bytes[out->size - 1] == END_OF_FILE_MARK))
        out->size--;

    char *text = buffer_text(out);

    if (!out->size || looks_binary(text, out->size))
        return false;
    for (const char *at = text; *at;) {
        if (*at == '\r') {
            at += strspn(at, "\r");
            at += *at == '\n';
            text[kept++] = '\n';
        } else if (*at == '\xef' && text_starts_with(at, "\ufeff")) {
            at += strlen("\ufeff");
        } else if (*at == '\xc2' && text_starts_with(at, "\u00a0")) {
            at += strlen("\u00a0");
            text[kept++] = ' ';
        } else {
            text[kept++] = *at++;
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
