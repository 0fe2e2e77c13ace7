/* Finds functions by walking the loader's list of modules. dlsym would not do: it is missing from
 * a program without libdl, allocates, takes a lock, and in an old glibc finds the oldest version.
 */
#ifndef VIGIL_AGENT_LOADER_LOOKUP_H
#define VIGIL_AGENT_LOADER_LOOKUP_H

#include <link.h>
#include <stdbool.h>

#pragma GCC visibility push(hidden)

/* Each returns NULL if there is no such definition. */

/* The one that the program's calls reach. */
void *lookup_first(const char *name);
/* The one that the agent's own stands in front of, in its default or its oldest version. */
void *lookup_next(const char *name);
void *lookup_next_oldest(const char *name);
/* As lookup_next for each name, in one walk. It fills in only the entries that are NULL. */
void lookup_all_next(const char *const *names, void **found, size_t count);

/* Whether only one module defines it, the agent aside. */
bool lookup_is_unique(const char *name);

struct dynamic_tables {
    const ElfW(Sym) * symbols;
    const char *names;
    const uint16_t *versions;
    const uint32_t *hash, *gnu_hash;
    const ElfW(Rela) * relocations[2]; /* that can name a symbol: of calls, and of data */
    size_t relocation_sizes[2];
};

struct dynamic_tables dynamic_tables_read(const ElfW(Dyn) * entries, uintptr_t bias);

#pragma GCC visibility pop

#endif
