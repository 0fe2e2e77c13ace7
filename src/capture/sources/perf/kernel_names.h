/* Names the kernel's frames from /proc/kallsyms. Only names reach the recording: addresses would
 * give away where the kernel lies. */
#ifndef VIGIL_CAPTURE_SOURCES_PERF_KERNEL_NAMES_H
#define VIGIL_CAPTURE_SOURCES_PERF_KERNEL_NAMES_H

#include "base/array.h"
#include "base/buffer.h"

#include <pthread.h>

struct kernel_symbol {
    uint64_t address;
    size_t name; /* its place in `text` */
};

struct kernel_names {
    ARRAY(struct kernel_symbol) symbols;
    struct buffer text;
    pthread_t reader;
    bool is_begun, is_being_read;
    _Atomic bool is_ready, is_unwanted;
};

/* It takes some tens of milliseconds, in which perf's rings could overflow, so a thread does it.
 * Until then, and where the addresses are hidden, nothing gets a name. */
void kernel_names_begin(struct kernel_names *names);
void kernel_names_wait(struct kernel_names *names);
void kernel_names_free(struct kernel_names *names);
/* With KERNEL_SUFFIX; or NULL. */
const char *kernel_name_at(const struct kernel_names *names, uint64_t address);

#endif
