/* Names the kernel's frames from /proc/kallsyms. Only names reach the recording: addresses would
 * give away where the kernel lies. */
#ifndef VIGIL_CAPTURE_SOURCES_PERF_KERNEL_NAMES_H
#define VIGIL_CAPTURE_SOURCES_PERF_KERNEL_NAMES_H

#include "base/array.h"
#include "base/buffer.h"

struct kernel_symbol {
    uint64_t address;
    size_t name; /* its place in `text` */
};

struct kernel_names {
    ARRAY(struct kernel_symbol) symbols;
    struct buffer text;
    bool is_read;
};

/* It takes some tens of milliseconds. Where the addresses are hidden, nothing gets a name. */
void kernel_names_read(struct kernel_names *names);
void kernel_names_free(struct kernel_names *names);
/* With KERNEL_SUFFIX; or NULL. */
const char *kernel_name_at(const struct kernel_names *names, uint64_t address);

#endif
