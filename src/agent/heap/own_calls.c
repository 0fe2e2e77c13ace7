/* Some calls never pass the agent's exports: an allocator's own, such as mallocx; its C++
 * operators, which unlike the C++ library's do not call malloc; and all those of a library that was
 * opened with RTLD_DEEPBIND, or of a process that the agent was injected into.
 *
 * The agent does not export these names, since programs test for them, and an operator in the
 * global scope would displace that of every plug-in. It rewrites those entries of each module's
 * offset table that lead to the allocator, or to dlsym, which would give out its addresses. */
#include "agent/heap/own_calls.h"

#include "agent/heap/heap.h"
#include "agent/heap/own_calls_list.h"
#include "agent/loader/lookup.h"
#include "agent/loader/real.h"

#include <dlfcn.h>
#include <string.h>

#define WORDS size_t a, size_t b, size_t c, size_t d, size_t e, size_t f
#define NEXT(name) ((void *(*)(WORDS))allocators[name##_index])(a, b, c, d, e, f)

#define INDEX(name, ...) name##_index,
enum {
    MALLOC_FAMILY(INDEX) OWN_CALLS(INDEX, INDEX, INDEX, INDEX) dlsym_index,
    dlvsym_index,
    CALL_LIMIT
};
enum { FAMILY_SIZE = __libc_malloc_index, GLIBC_LIMIT = cfree_index + 1 };

/* The allocator's function; NULL where it has none, or the program has its own. */
static void *allocators[CALL_LIMIT];
/* The indexes of those that are there, plus one, by a hash of the name. */
static uint8_t by_name[512];
static bool is_libc, is_malloc_unique;
static bool (*visit_blocks)(size_t heap, bool all, void *visitor, void *context);

_Static_assert(CALL_LIMIT < UINT8_MAX, "by_name holds each index");

#define DEFINE_NEW(name, size)          \
    static void *count##name(WORDS)     \
    {                                   \
        void *block = NEXT(name);       \
                                        \
        return heap_count(block, size); \
    }

#define DEFINE_RESIZE(name, old, size)                                    \
    static void *count##name(WORDS)                                       \
    {                                                                     \
        const sample_note note = heap_release((void *)(old));             \
                                                                          \
        return heap_count_resized((void *)(old), note, NEXT(name), size); \
    }

#define DEFINE_DELETE(name)        \
    static void count##name(WORDS) \
    {                              \
        heap_release((void *)a);   \
        NEXT(name);                \
    }

#define DEFINE_POSIX_MEMALIGN(name)                   \
    static int count##name(WORDS)                     \
    {                                                 \
        const int error = (int)(uintptr_t)NEXT(name); \
                                                      \
        if (!error)                                   \
            heap_count(*(void **)a, c);               \
        return error;                                 \
    }

/* It frees the block even if it fails. */
#define DEFINE_REALLOCF(name)             \
    static void *count##name(WORDS)       \
    {                                     \
        heap_release((void *)a);          \
        return heap_count(NEXT(name), b); \
    }

#define DEFINED_BELOW(name)
OWN_CALLS(DEFINE_NEW, DEFINE_RESIZE, DEFINE_DELETE, DEFINED_BELOW)
DEFINE_POSIX_MEMALIGN(tc_posix_memalign)
DEFINE_POSIX_MEMALIGN(mi_posix_memalign)
DEFINE_REALLOCF(mi_reallocf)
DEFINE_REALLOCF(reallocf)

/* It resizes in place, as far as it can, and returns the room. */
static size_t countxallocx(WORDS)
{
    const size_t before = room_of((void *)a);
    const sample_note note = heap_release((void *)a);
    const size_t after = (size_t)NEXT(xallocx);

    if (after == before)
        heap_undo_release((void *)a, note);
    else
        heap_count((void *)a, after < b + c ? after : b + c);
    return after;
}

static int countmallctl(WORDS)
{
    arenas_before_name((const char *)a);
    return (int)(uintptr_t)NEXT(mallctl);
}

static int countmallctlbymib(WORDS)
{
    arenas_before_path((const size_t *)a, b);
    return (int)(uintptr_t)NEXT(mallctlbymib);
}

static bool release_visited(const void *heap, const void *area, void *block)
{
    (void)heap, (void)area;
    heap_release(block);
    return true;
}

static void countmi_heap_destroy(WORDS)
{
    if (visit_blocks && a)
        visit_blocks(a, true, (void *)release_visited, NULL);
    NEXT(mi_heap_destroy);
}

static void *countdlsym(void *handle, const char *name);
static void *countdlvsym(void *handle, const char *name, const char *version);

#define DESCRIBE_EXPORT(name) {#name, (void *)agent_##name},
#define DESCRIBE(name, ...) {#name, (void *)count##name},
static const struct {
    const char *name;
    void *counter;
} calls[CALL_LIMIT] = {MALLOC_FAMILY(DESCRIBE_EXPORT) OWN_CALLS(
    DESCRIBE, DESCRIBE, DESCRIBE, DESCRIBE) DESCRIBE(dlsym) DESCRIBE(dlvsym)};

/* The name's place, or the free one where it belongs. Most other names differ early. */
static uint8_t *place_of(const char *name)
{
    size_t hash = 0;

    for (size_t i = 0; i < 12 && name[i]; i++)
        hash = hash * 33 + (uint8_t)name[i];
    while (by_name[hash %= sizeof by_name] && strcmp(calls[by_name[hash] - 1].name, name) != 0)
        hash++;
    return &by_name[hash];
}

struct search {
    size_t found; /* the call, plus one; or 0 if the caller must search for itself */
    void *handle; /* with which the agent's search ends as the caller's would */
};

/* Not inlined, since a frame whose address is taken rules out a tail call. */
__attribute__((noinline)) static struct search take_over_search(void *handle, const char *name,
                                                                const void *caller)
{
    const size_t found = *place_of(name);

    if (!found || found > dlsym_index)
        return (struct search){0};
    if (handle != RTLD_DEFAULT && handle != RTLD_NEXT)
        return (struct search){found, handle};
    if (search_ends_in_allocator(name, handle == RTLD_NEXT ? caller : NULL, is_libc))
        return (struct search){found, RTLD_DEFAULT};
    return (struct search){0};
}

static void *counter_for(size_t call, void *address)
{
    return address == allocators[call] ? calls[call].counter : address;
}

/* The loader goes by its return address, so any other search must be a tail call. */
#define DEFINE_SEARCH(function, parameters, ...)                                                  \
    static void *count##function parameters                                                       \
    {                                                                                             \
        __typeof__(function) *const next = allocators[function##_index];                          \
        const struct search search = take_over_search(handle, name, __builtin_return_address(0)); \
                                                                                                  \
        if (!search.found)                                                                        \
            return next(handle, __VA_ARGS__);                                                     \
        return counter_for(search.found - 1, next(search.handle, __VA_ARGS__));                   \
    }

DEFINE_SEARCH(dlsym, (void *handle, const char *name), name)
DEFINE_SEARCH(dlvsym, (void *handle, const char *name, const char *version), name, version)

/* An old glibc has them only once libdl is loaded, and that may be unloaded again. */
static void find_searches(void)
{
    for (size_t i = dlsym_index; i < CALL_LIMIT; i++)
        if ((allocators[i] = lookup_first(calls[i].name)))
            *place_of(calls[i].name) = (uint8_t)(i + 1);
}

void own_calls_find(void)
{
    if (heap_allocator_sight() == ALLOCATOR_AHEAD_OF_AGENT)
        return;
    is_libc = is_allocator_code(lookup_next("__libc_start_main"));
    visit_blocks = is_libc ? NULL : lookup_next("mi_heap_visit_blocks");
    if (!is_libc)
        arenas_prepare();

    const size_t count = is_libc ? GLIBC_LIMIT : dlsym_index;
    const char *names[CALL_LIMIT];
    void *found[CALL_LIMIT] = {0};

    for (size_t i = 0; i < count; i++)
        names[i] = calls[i].name;
    lookup_all_next(names, found, count);
    for (size_t i = 0; i < count; i++) {
        void *next = found[i];

        if (is_allocator_code(next) &&
            lookup_first(calls[i].name) ==
                (i < FAMILY_SIZE && !allocator.is_injected ? calls[i].counter : next)) {
            allocators[i] = next;
            *place_of(calls[i].name) = (uint8_t)(i + 1);
        }
    }
}

static const ElfW(Phdr) *
    segment_at(const struct dl_phdr_info *module, uint32_t type, uintptr_t address)
{
    for (const ElfW(Phdr) *segment = module->dlpi_phdr;
         segment < module->dlpi_phdr + module->dlpi_phnum; segment++)
        if (segment->p_type == type &&
            address - (module->dlpi_addr + segment->p_vaddr) < segment->p_memsz)
            return segment;
    return NULL;
}

/* The loader has made the whole pages of the RELRO segment read-only. */
static void rewrite(const struct dl_phdr_info *module, void **entry, void *target)
{
    const uintptr_t size = (uintptr_t)getpagesize(), page = (uintptr_t)entry & -size;
    const ElfW(Phdr) *relro = segment_at(module, PT_GNU_RELRO, (uintptr_t)entry);
    const ElfW(Phdr) *load = segment_at(module, PT_LOAD, (uintptr_t)entry);
    const bool is_locked =
        relro && page + size <= module->dlpi_addr + relro->p_vaddr + relro->p_memsz;

    if (!load || !(load->p_flags & PF_W) ||
        (is_locked && SYSTEM_CALL(UNPROTECT, page, size, READ_WRITE) != 0))
        return;
    __atomic_store_n(entry, target, __ATOMIC_RELAXED);
    if (is_locked)
        SYSTEM_CALL(PROTECT, page, size, PROT_READ);
}

/* NULL if the entry is to stay. The allocator's calls to itself stay within it, or they would count
 * twice. An entry that is not yet bound may come to lead to another allocator's malloc, unless
 * libc's is the only one. */
static void *new_target(size_t call, const void *target, bool is_unbound, bool is_in_allocator)
{
    if (is_in_allocator)
        return call < FAMILY_SIZE && (is_unbound || target == calls[call].counter)
                   ? allocators[call]
                   : NULL;
    if (target == allocators[call] ||
        (is_unbound && (call >= FAMILY_SIZE || allocator.is_injected || is_malloc_unique)))
        return calls[call].counter;
    return NULL;
}

static void redirect_table(const struct dl_phdr_info *module, const struct dynamic_tables *tables,
                           bool is_of_data, bool is_allocator)
{
    const ElfW(Rela) *relocations = tables->relocations[is_of_data];
    const size_t count = tables->relocation_sizes[is_of_data] / sizeof *relocations;

    for (size_t i = 0; relocations && i < count; i++) {
        const ElfW(Sym) *symbol = tables->symbols + ELF64_R_SYM(relocations[i].r_info);
        const size_t found =
            symbol == tables->symbols ? 0 : *place_of(tables->names + symbol->st_name);
        void **entry = (void **)(module->dlpi_addr + relocations[i].r_offset);

        if (!found || !allocators[found - 1])
            continue;

        /* An entry that is not yet bound points at a stub in its own module. */
        const bool is_unbound = !is_of_data &&
                                (uintptr_t)*entry != module->dlpi_addr + symbol->st_value &&
                                segment_at(module, PT_LOAD, (uintptr_t)*entry);
        void *target = new_target(found - 1, *entry, is_unbound, is_allocator);

        if (target)
            rewrite(module, entry, target);
    }
}

void own_calls_redirect(const struct dl_phdr_info *module)
{
    static unsigned long long adds_seen;
    const bool is_allocator = module_holds(module, (const void *)real.malloc);

    if (!allocators[malloc_index] || (is_allocator && is_libc && !allocator.is_injected))
        return;
    if (module->dlpi_adds != adds_seen) {
        is_malloc_unique = is_libc && lookup_is_unique("malloc");
        find_searches();
    }
    adds_seen = module->dlpi_adds;
    for (const ElfW(Phdr) *segment = module->dlpi_phdr;
         segment < module->dlpi_phdr + module->dlpi_phnum; segment++) {
        if (segment->p_type != PT_DYNAMIC)
            continue;

        const struct dynamic_tables tables = dynamic_tables_read(
            (const void *)(module->dlpi_addr + segment->p_vaddr), module->dlpi_addr);

        redirect_table(module, &tables, false, is_allocator && !is_libc);
        redirect_table(module, &tables, true, is_allocator && !is_libc);
    }
}
