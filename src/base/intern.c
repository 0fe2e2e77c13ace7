#include "base/intern.h"

/* Entries whose hashes collide take the following keys. Leaves `key` where the search ended. */
static bool search(const struct intern_table *table, const void *bytes, size_t size, uint64_t *key,
                   uint32_t *id)
{
    uint64_t found;

    for (*key = hash_bytes(bytes, size); (found = map_get(&table->ids, *key)); ++*key) {
        const struct interned *entry = &table->entries.items[found - 1];

        if (entry->size == size && (!size || memcmp(entry->bytes, bytes, size) == 0)) {
            *id = (uint32_t)(found - 1);
            return true;
        }
    }
    return false;
}

bool intern_find(const struct intern_table *table, const void *bytes, size_t size, uint32_t *id)
{
    uint64_t key;

    return search(table, bytes, size, &key, id);
}

uint32_t intern(struct intern_table *table, const void *bytes, size_t size)
{
    uint64_t key;
    uint32_t id;

    if (search(table, bytes, size, &key, &id))
        return id;
    ARRAY_PUSH(table->entries, (struct interned){arena_copy(&table->arena, bytes, size), size});
    map_put(&table->ids, key, table->entries.count);
    return (uint32_t)table->entries.count - 1;
}

void intern_free(struct intern_table *table)
{
    ARRAY_FREE(table->entries);
    map_free(&table->ids);
    arena_free(&table->arena);
}
