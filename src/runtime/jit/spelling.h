/* What is particular to each compiler: how it spells a name, and how to make it leave them. */
#ifndef VIGIL_RUNTIME_JIT_SPELLING_H
#define VIGIL_RUNTIME_JIT_SPELLING_H

#include "base/arena.h"
#include "symbols/names.h"

/* Leaves out the tier, so that a function is one whichever compiler made its code. */
struct source_frame spelling_parse(const char *announced, struct arena *strings);

struct advice {
    const char *without_names, *with_names; /* The second may be NULL. */
    bool has_trampolines;
};

struct advice spelling_advise(pid_t pid);

/* The language that the virtual machine in this file runs, or NULL. */
const char *spelling_language(const char *path);

#endif
