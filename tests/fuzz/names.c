/* Text that a program chooses: its command line, the paths that it maps, and the names of its
 * functions. Each is shortened and escaped for the reports. */
#include "fuzz.h"

#include "base/text/escape.h"
#include "base/text/secrets.h"
#include "runtime/jit/spelling.h"
#include "symbols/elf/locate.h"

static void show(const char *name, size_t width)
{
    void (*const escapes[])(struct buffer *, const char *) = {text_add_xml, text_add_json,
                                                              text_add_dot, text_add_terminal};
    struct buffer out = {0};

    REQUIRE(text_add_short_name(&out, name, width) <= width);
    REQUIRE(text_add_short_path(&out, name, width) <= width);
    for (size_t i = 0; i < COUNT(escapes); i++)
        escapes[i](&out, name);
    REQUIRE(text_is_utf8(buffer_text(&out), out.size) && !memchr(out.bytes, '\033', out.size));
    text_add_bare_name(&out, name);
    buffer_free(&out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer text = {0}, masked = {0};
    struct arena strings = {0};
    struct code_mapping mapping;

    buffer_add(&text, data, size);
    show(buffer_text(&text), 8 + size % 64);
    show(spelling_parse(text.bytes, &strings).function, 40);
    for (char *rest = text.bytes; maps_next(&rest, &mapping, &(bool){0});)
        REQUIRE(mapping.path > text.bytes && strlen(mapping.path) < size);
    memcpy(text.bytes, data, size);
    text_add_masked_cmdline(&masked, &text, ' ');
    arena_free(&strings);
    buffer_free(&masked);
    buffer_free(&text);
    return 0;
}
