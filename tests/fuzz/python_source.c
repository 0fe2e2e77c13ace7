/* Python source, which gives functions their qualified names before 3.11. */
#include "fuzz.h"

#include "base/text/escape.h"
#include "runtime/python/scopes.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const names[] = {"<lambda>", "f", "__init__", ""};
    const int fd = file_holding(data, size);
    char *path = xasprintf("/proc/self/fd/%d", fd);
    struct scopes scopes = {0};
    struct buffer name = {0};

    for (uint32_t line = 0; line < 64; line++)
        for (size_t i = 0; i < COUNT(names); i++) {
            name.size = 0;
            buffer_add_text(&name, names[i]);
            scopes_qualify(&scopes, getpid(), path, line, &name);
            REQUIRE(text_ends_with(buffer_text(&name), names[i]));
        }
    scopes_free(&scopes);
    buffer_free(&name);
    free(path);
    close(fd);
    return 0;
}
