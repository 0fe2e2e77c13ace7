/* Gives each distinct run of bytes a number: 0, 1, 2... in order of first sight. */
#ifndef VIGIL_BASE_INTERN_H
#define VIGIL_BASE_INTERN_H

#include "base/arena.h"
#include "base/array.h"
#include "base/map.h"

#include <stdbool.h>

struct interned {
    const void *bytes; /* Never moves; aligned to 8 and followed by a NUL. */
    size_t size;
};

/* A zeroed table is empty. */
struct intern_table {
    ARRAY(struct interned) entries;
    struct map ids;
    struct arena arena;
};

/* A new entry's number is the count of entries before the call. */
uint32_t intern(struct intern_table *table, const void *bytes, size_t size);
bool intern_find(const struct intern_table *table, const void *bytes, size_t size, uint32_t *id);
void intern_free(struct intern_table *table);

static inline uint32_t intern_text(struct intern_table *table, const char *text)
{
    return intern(table, text, strlen(text));
}

static inline const void *interned_bytes(const struct intern_table *table, uint32_t id)
{
    return table->entries.items[id].bytes;
}

#endif
