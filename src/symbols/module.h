/* A module is one ELF file that a profiled process runs code from. Modules are shared between
 * processes, and live as long as their set. Nothing in the files is trusted. */
#ifndef VIGIL_SYMBOLS_MODULE_H
#define VIGIL_SYMBOLS_MODULE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum { BUILD_ID_MAX = 32 };

/* An executable mapping, as perf events, /proc/PID/maps or the agent report it. */
struct code_mapping {
    pid_t pid; /* In Vigil's pid namespace. It may have ended; 0 if there is no process. */
    uint64_t start, end, offset;
    const char *path; /* As the process sees it. Also "[vdso]", or "" or "//anon" for no file. */
    /* The file's identity, as far as it is known. A file that contradicts it is never used. */
    uint64_t device, inode;
    uint8_t build_id[BUILD_ID_MAX];
    size_t build_id_size;
};

struct module_set;
struct module;

struct module_set *module_set_new(void);
void module_set_free(struct module_set *set);

/* Fixed once a module is known, and so safe to read from any thread. */
struct module_identity {
    uint32_t index;       /* 0, 1, 2... within the set */
    const char *path;     /* with links resolved; "[vdso]" or "[anon]" if there is no file */
    const char *build_id; /* in hexadecimal, or "" */
    uint64_t start, end,
        offset; /* the extent of its code in ELF addresses; the start in the file */
};

const struct module_identity *module_identity(const struct module *module);
/* The ELF address of what it exports under that name, or 0. For the thread that unwinds. */
uint64_t module_export(struct module *module, const char *name);

#endif
