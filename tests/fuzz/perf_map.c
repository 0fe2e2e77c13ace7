/* A JIT compiler's map, which arrives in two parts. */
#include "fuzz.h"

#include "runtime/runtime.h"
#include "symbols/names.h"

#include <fcntl.h>

/* Asks about the address that each line starts with. */
static void ask(const struct runtime *jit, void *map, const char *text)
{
    static struct names names;

    for (const char *line = text; line && *line; line = strchr(line + 1, '\n')) {
        const uint64_t address = strtoull(line, NULL, 16) & ((UINT64_C(1) << 48) - 1);

        jit->names(map, jit->place(map, address), &names);
        if (names.named)
            REQUIRE(*names.frames[0].function && strstr(text, names.frames[0].file) &&
                    !names.problem);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *path = xasprintf("/tmp/perf-%d.map", getpid()), *text = xcalloc(size + 1, 1);
    const int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    const struct runtime *jit = runtime_of_generated_code();
    void *map = jit->adopt(getpid(), NULL);

    for (size_t i = 0; i < size; i++)
        text[i] = (char)(data[i] ? data[i] : '\n');
    REQUIRE(write(fd, data, size / 2) >= 0);
    jit->reuses(map);
    unlink(path);
    ask(jit, map, text);
    REQUIRE(write(fd, data + size / 2, size - size / 2) >= 0);
    jit->close(map);
    ask(jit, map, text);
    jit->release(map);
    close(fd);
    free(text);
    free(path);
    return 0;
}
