#include "agent/loader/lookup.h"

#include <stdbool.h>
#include <stddef.h>
#include <sys/auxv.h>

enum { VERSION_HIDDEN = 0x8000 };

/* glibc has the first, and musl the second. */
#pragma weak _r_debug
extern struct r_debug *_dl_debug_addr __attribute__((weak));

static uintptr_t distance(uintptr_t a, uintptr_t b)
{
    return a > b ? a - b : b - a;
}

struct dynamic_tables dynamic_tables_read(const ElfW(Dyn) * entries, uintptr_t bias)
{
    struct dynamic_tables tables = {0};
    size_t relative = 0;

    for (const ElfW(Dyn) *entry = entries; entry && entry->d_tag; entry++) {
        /* Only glibc turns these into real addresses, and only where it can write. A module may
         * also lie below the address that it was linked for, as gVisor's vDSO does. */
        const uintptr_t value = entry->d_un.d_ptr;
        const bool is_real =
            distance(value, (uintptr_t)entries) < distance(value + bias, (uintptr_t)entries);
        const void *address = (const void *)(is_real ? value : value + bias);

        if (entry->d_tag == DT_SYMTAB)
            tables.symbols = address;
        else if (entry->d_tag == DT_STRTAB)
            tables.names = address;
        else if (entry->d_tag == DT_VERSYM)
            tables.versions = address;
        else if (entry->d_tag == DT_HASH)
            tables.hash = address;
        else if (entry->d_tag == DT_GNU_HASH)
            tables.gnu_hash = address;
        else if (entry->d_tag == DT_JMPREL || entry->d_tag == DT_RELA)
            tables.relocations[entry->d_tag == DT_RELA] = address;
        else if (entry->d_tag == DT_PLTRELSZ || entry->d_tag == DT_RELASZ)
            tables.relocation_sizes[entry->d_tag == DT_RELASZ] = value;
        else if (entry->d_tag == DT_RELACOUNT)
            relative = value;
    }
    if (tables.relocations[1] && relative <= tables.relocation_sizes[1] / sizeof(ElfW(Rela))) {
        tables.relocations[1] += relative;
        tables.relocation_sizes[1] -= relative * sizeof(ElfW(Rela));
    }
    return tables;
}

/* The symbols [*first, *end) that could have this name. */
static void find_candidates(const struct dynamic_tables *tables, const char *name, uint32_t *first,
                            uint32_t *end)
{
    const uint32_t *table = tables->gnu_hash;
    uint32_t hash = 5381;

    /* A module with only the old kind of table is rare enough to be searched whole. */
    *first = 0;
    *end = !table && tables->hash ? tables->hash[1] : 0;
    if (!table || !table[0])
        return;
    for (const char *at = name; *at; at++)
        hash = hash * 33 + (uint8_t)*at;

    const uint64_t *bloom = (const uint64_t *)(table + 4);
    const uint64_t bits = UINT64_C(1) << hash % 64 | UINT64_C(1) << (hash >> table[3] % 32) % 64;

    if (table[2] && (bloom[hash / 64 & (table[2] - 1)] & bits) != bits)
        return;

    const uint32_t *buckets = (const uint32_t *)(bloom + table[2]);
    const uint32_t *chains = buckets + table[0] - table[1];

    *first = *end = buckets[hash % table[0]];
    while (*first && !(chains[(*end)++] & 1))
        continue;
}

/* A sanitizer that is starting calls the agent, and its strcmp does not work yet. */
static bool is_same(const char *a, const char *b)
{
    while (*a && *a == *b)
        a++, b++;
    return *a == *b;
}

static void *find_in_tables(const struct dynamic_tables *tables, uintptr_t bias, const char *name,
                            bool wants_oldest)
{
    const ElfW(Sym) *best = NULL;
    unsigned best_version = 0;
    uint32_t index, end;

    if (!tables->symbols || !tables->names)
        return NULL;
    for (find_candidates(tables, name, &index, &end); index < end; index++) {
        const ElfW(Sym) *symbol = &tables->symbols[index];
        const unsigned version = tables->versions ? tables->versions[index] : 1;

        if (symbol->st_shndx == SHN_UNDEF || !is_same(tables->names + symbol->st_name, name))
            continue;
        if (wants_oldest ? !best || version % VERSION_HIDDEN < best_version
                         : !(version & VERSION_HIDDEN)) {
            best = symbol;
            best_version = version % VERSION_HIDDEN;
        }
    }
    if (!best)
        return NULL;

    void *address = (void *)(bias + best->st_value);

    return ELF64_ST_TYPE(best->st_info) == STT_GNU_IFUNC
               ? ((void *(*)(unsigned long))address)(getauxval(AT_HWCAP))
               : address;
}

static void *find_in(const struct link_map *module, const char *name, bool wants_oldest)
{
    const struct dynamic_tables tables = dynamic_tables_read(module->l_ld, module->l_addr);

    return find_in_tables(&tables, module->l_addr, name, wants_oldest);
}

static const struct link_map *executable(void)
{
    return &_dl_debug_addr ? _dl_debug_addr->r_map : _r_debug.r_map;
}

struct search {
    const char *const *names;
    void **found;
    size_t count;
    bool wants_oldest;
};

/* Returns whether it has found them all. */
static bool find_from(const struct link_map *module, struct search search)
{
    bool has_all = false;

    for (; module && !has_all; module = module->l_next) {
        if (module->l_ld == _DYNAMIC)
            continue;

        const struct dynamic_tables tables = dynamic_tables_read(module->l_ld, module->l_addr);

        has_all = true;
        for (size_t i = 0; i < search.count; i++) {
            if (!search.found[i])
                search.found[i] =
                    find_in_tables(&tables, module->l_addr, search.names[i], search.wants_oldest);
            has_all &= search.found[i] != NULL;
        }
    }
    return has_all;
}

bool lookup_is_unique(const char *name)
{
    size_t count = 0;

    for (const struct link_map *module = executable(); module; module = module->l_next)
        count += module->l_ld != _DYNAMIC && find_in(module, name, false);
    return count == 1;
}

void *lookup_first(const char *name)
{
    void *found = NULL;

    for (const struct link_map *module = executable(); module && !found; module = module->l_next)
        found = find_in(module, name, false);
    return found;
}

/* An agent that was loaded late has libc before it, and not after. */
static void find_next(struct search search)
{
    const struct link_map *own = executable();

    while (own && own->l_ld != _DYNAMIC)
        own = own->l_next;
    if (!find_from(own, search))
        find_from(executable()->l_next, search);
}

void *lookup_next(const char *name)
{
    void *found = NULL;

    find_next((struct search){&name, &found, 1});
    return found;
}

void *lookup_next_oldest(const char *name)
{
    void *found = NULL;

    find_next((struct search){&name, &found, 1, true});
    return found;
}

void lookup_all_next(const char *const *names, void **found, size_t count)
{
    find_next((struct search){names, found, count});
}
