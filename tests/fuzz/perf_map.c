/* A JIT compiler's map, which arrives in two parts. */
#include "fuzz.h"

#include "runtime/jit/perf_map.h"

#include <fcntl.h>

/* Asks about the address that each line starts with. */
static void ask(struct jit_map *map, const char *text)
{
    struct buffer name = {0};

    for (const char *line = text; line && *line; line = strchr(line + 1, '\n')) {
        const uint64_t address = strtoull(line, NULL, 16) & ((UINT64_C(1) << 48) - 1);

        name.size = 0;
        if (jit_map_name(map, jit_map_place(map, address), &name))
            REQUIRE(name.size && strstr(text, buffer_text(&name)) && !jit_map_problem(map));
    }
    buffer_free(&name);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *path = xasprintf("/tmp/perf-%d.map", getpid()), *text = xcalloc(size + 1, 1);
    const int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    struct jit_map *map = jit_map_new(getpid(), NULL);

    for (size_t i = 0; i < size; i++)
        text[i] = (char)(data[i] ? data[i] : '\n');
    REQUIRE(write(fd, data, size / 2) >= 0);
    jit_map_poll(map);
    unlink(path);
    ask(map, text);
    REQUIRE(write(fd, data + size / 2, size - size / 2) >= 0);
    jit_map_close(map);
    ask(map, text);
    jit_map_free(map);
    close(fd);
    free(text);
    free(path);
    return 0;
}
