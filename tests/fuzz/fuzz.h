/* What the fuzz targets share. Each is one libFuzzer program; fuzz.py seeds and runs them. */
#ifndef VIGIL_TESTS_FUZZ_H
#define VIGIL_TESTS_FUZZ_H

#include "base/array.h"
#include "base/buffer.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

/* NOLINTBEGIN(readability-identifier-naming): libFuzzer chose these names. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
/* NOLINTEND(readability-identifier-naming) */

#define REQUIRE(condition) \
    ((condition) ? (void)0 : (fputs("broken: " #condition "\n", stderr), abort()))

/* Zeros once the input has run out. */
static inline uint64_t take_number(struct cursor *in, size_t size)
{
    const void *bytes = cursor_bytes(in, size);
    uint64_t value = 0;

    if (bytes)
        memcpy(&value, bytes, size);
    return value;
}

/* The caller closes it. */
static inline int file_holding(const void *data, size_t size)
{
    const int fd = memfd_create("input", MFD_CLOEXEC);

    REQUIRE(fd >= 0 && write(fd, data, size) == (ssize_t)size);
    return fd;
}

/* A real Go program, which seeds.py puts beside the targets. */
static inline const char *go_program(void)
{
    static char *path;
    char own[4096] = "";

    if (!path && readlink("/proc/self/exe", own, sizeof own - 1) > 0)
        path = xasprintf("%.*s/go-program", (int)(strrchr(own, '/') - own), own);
    return path;
}

#endif
