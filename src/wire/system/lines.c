#include "wire/system/lines.h"

#include "wire/system/calls.h"

#include <fcntl.h>
#include <stddef.h>

bool lines_read(const char *path, void (*take)(const char *line, void *context), void *context)
{
    const long fd = SYSTEM_CALL(OPEN, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    char bytes[1024] = "", line[LONGEST_LINE + 1];
    size_t length = 0;
    long size;

    if (fd < 0)
        return false;
    while ((size = SYSTEM_CALL(READ, fd, bytes, sizeof bytes)) > 0)
        for (long i = 0; i < size; i++) {
            if (bytes[i] == '\n') {
                line[length] = '\0';
                take(line, context);
                length = 0;
            } else if (length < LONGEST_LINE) {
                line[length++] = bytes[i];
            }
        }
    SYSTEM_CALL(CLOSE, fd);
    return size == 0;
}
