/* C++'s new and delete. The C++ library's call malloc and free, and need nothing. jemalloc,
 * tcmalloc and mimalloc bring operators that do not, and those are counted here.
 *
 * The agent exports no operator, since one in the global scope would displace that of every
 * plug-in. It rewrites only those entries of each module's offset table that lead to the
 * allocator's. */
#include "agent/heap/operators.h"

#include "agent/heap/heap.h"
#include "agent/loader/lookup.h"
#include "agent/loader/real.h"

#include <string.h>

/* By their mangled names. No operator takes over three words. */
/* clang-format off */
#define NEW_OPERATORS(X) \
    X(_Znwm) X(_Znam) X(_ZnwmRKSt9nothrow_t) X(_ZnamRKSt9nothrow_t) X(_ZnwmSt11align_val_t) \
    X(_ZnamSt11align_val_t) X(_ZnwmSt11align_val_tRKSt9nothrow_t) \
    X(_ZnamSt11align_val_tRKSt9nothrow_t)

#define DELETE_OPERATORS(X) \
    X(_ZdlPv) X(_ZdaPv) X(_ZdlPvm) X(_ZdaPvm) X(_ZdlPvRKSt9nothrow_t) X(_ZdaPvRKSt9nothrow_t) \
    X(_ZdlPvSt11align_val_t) X(_ZdaPvSt11align_val_t) X(_ZdlPvmSt11align_val_t) \
    X(_ZdaPvmSt11align_val_t) X(_ZdlPvSt11align_val_tRKSt9nothrow_t) \
    X(_ZdaPvSt11align_val_tRKSt9nothrow_t)
/* clang-format on */

typedef void *new_function(size_t size, size_t second, size_t third);
typedef void delete_function(void *block, size_t second, size_t third);

#define INDEX(name) name##_index,
enum { NEW_OPERATORS(INDEX) DELETE_OPERATORS(INDEX) OPERATOR_COUNT };

/* NULL where the allocator has none, or the program has its own. */
static void *allocators[OPERATOR_COUNT];
static bool has_any;

#define DEFINE_NEW(name)                                                           \
    static void *count##name(size_t size, size_t second, size_t third)             \
    {                                                                              \
        new_function *next = (new_function *)allocators[name##_index];             \
        return heap_count(size) ? next(size, second, third)                        \
                                : heap_allocated(next(size, second, third), size); \
    }

#define DEFINE_DELETE(name)                                                  \
    static void count##name(void *block, size_t second, size_t third)        \
    {                                                                        \
        if (heap_may_be_sampled(block))                                      \
            heap_releasing(block);                                           \
        ((delete_function *)allocators[name##_index])(block, second, third); \
    }

NEW_OPERATORS(DEFINE_NEW)
DELETE_OPERATORS(DEFINE_DELETE)

#define DESCRIBE(name) {#name, (void *)count##name},
static const struct {
    const char *name;
    void *counter;
} operators[OPERATOR_COUNT] = {NEW_OPERATORS(DESCRIBE) DELETE_OPERATORS(DESCRIBE)};

void operators_find(void)
{
    if (is_allocator_code(lookup_next("__libc_start_main")))
        return;
    for (size_t i = 0; i < OPERATOR_COUNT; i++) {
        void *next = lookup_next(operators[i].name);

        if (is_allocator_code(next) && lookup_first(operators[i].name) == next)
            allocators[i] = next;
        has_any |= allocators[i] != NULL;
    }
}

bool is_counted_operator(const void *caller)
{
    return allocators[_ZnwmSt11align_val_t_index] && is_allocator_code(caller);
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

static void redirect_table(const struct dl_phdr_info *module, const struct dynamic_tables *tables,
                           bool is_of_data)
{
    const ElfW(Rela) *relocations = tables->relocations[is_of_data];
    const size_t count = tables->relocation_sizes[is_of_data] / sizeof *relocations;

    for (size_t i = 0; relocations && i < count; i++) {
        const ElfW(Sym) *symbol = tables->symbols + ELF64_R_SYM(relocations[i].r_info);
        const char *name = tables->names + symbol->st_name;
        void **entry = (void **)(module->dlpi_addr + relocations[i].r_offset);

        if (strncmp(name, "_Zn", 3) != 0 && strncmp(name, "_Zd", 3) != 0)
            continue;
        for (size_t which = 0; which < OPERATOR_COUNT; which++) {
            /* An entry that is not yet bound points at a stub in its own module. */
            if (allocators[which] && strcmp(name, operators[which].name) == 0 &&
                (*entry == allocators[which] ||
                 (!is_of_data && (uintptr_t)*entry != module->dlpi_addr + symbol->st_value &&
                  segment_at(module, PT_LOAD, (uintptr_t)*entry))))
                rewrite(module, entry, operators[which].counter);
        }
    }
}

void operators_redirect(const struct dl_phdr_info *module)
{
    if (!has_any || module_holds(module, (const void *)real.malloc))
        return;
    for (const ElfW(Phdr) *segment = module->dlpi_phdr;
         segment < module->dlpi_phdr + module->dlpi_phnum; segment++) {
        if (segment->p_type != PT_DYNAMIC)
            continue;

        const struct dynamic_tables tables = dynamic_tables_read(
            (const void *)(module->dlpi_addr + segment->p_vaddr), module->dlpi_addr);

        redirect_table(module, &tables, false);
        redirect_table(module, &tables, true);
    }
}
