/* Libraries that are loaded only when an option needs them, so that they cost nothing otherwise. */
#ifndef VIGIL_NET_OPTIONAL_H
#define VIGIL_NET_OPTIONAL_H

#include "base/error.h"

/* For a list of functions: a member of a table of pointers, and its entry among the wanted. */
#define OPTIONAL_POINTER(name) __typeof__(name) *(name);
#define OPTIONAL_ENTRY(table, name) {#name, &(table).name},

struct optional_function {
    const char *name;
    void *pointer; /* to the function pointer */
};

struct optional_library {
    const char *option, *package;
    const char *files[3];                      /* The first that loads is taken. */
    const struct optional_function *functions; /* ends with a zeroed one */
};

/* Fills in the pointers, or says what to install. */
bool optional_load(const struct optional_library *library, struct error *error);

#endif
