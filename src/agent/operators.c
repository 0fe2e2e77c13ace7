/* C++'s new and delete, by their mangled names.
 *
 * The C++ library's operators call malloc and free, and are only passed through. jemalloc, tcmalloc
 * and mimalloc bring operators that do not, so those are counted here. A C program that loads C++
 * later has no next operator; it gets malloc, and the C++ library is looked up only to fail. */
#include "agent/heap.h"
#include "agent/real.h"

#include <dlfcn.h>

/* Each says whether its second argument is an alignment. No operator takes over three words. */
#define NEW_OPERATORS(X)                                                                      \
    X(_Znwm, false)                                                                           \
    X(_Znam, false)                                                                           \
    X(_ZnwmRKSt9nothrow_t, false)                                                             \
    X(_ZnamRKSt9nothrow_t, false) X(_ZnwmSt11align_val_t, true) X(_ZnamSt11align_val_t, true) \
        X(_ZnwmSt11align_val_tRKSt9nothrow_t, true) X(_ZnamSt11align_val_tRKSt9nothrow_t, true)

#define DELETE_OPERATORS(X)                                                             \
    X(_ZdlPv)                                                                           \
    X(_ZdaPv)                                                                           \
    X(_ZdlPvm)                                                                          \
    X(_ZdaPvm) X(_ZdlPvRKSt9nothrow_t) X(_ZdaPvRKSt9nothrow_t) X(_ZdlPvSt11align_val_t) \
        X(_ZdaPvSt11align_val_t) X(_ZdlPvmSt11align_val_t) X(_ZdaPvmSt11align_val_t)    \
            X(_ZdlPvSt11align_val_tRKSt9nothrow_t) X(_ZdaPvSt11align_val_tRKSt9nothrow_t)

typedef void *new_function(size_t size, size_t second, size_t third);
typedef void delete_function(void *block, size_t second, size_t third);

struct operator_slot {
    void *next;
    bool counted_here;
};

/* std::get_new_handler, to tell without a failing lookup whether a C++ library is loaded. */
extern char _ZSt15get_new_handlerv[] __attribute__((weak));

#define DECLARE(name, ...) static struct operator_slot name##_slot;
NEW_OPERATORS(DECLARE)
DELETE_OPERATORS(DECLARE)

static void find(struct operator_slot *slot, const char *name)
{
    if (!(slot->next = dlsym(RTLD_NEXT, name)))
        dlerror();
    slot->counted_here = is_allocator_code(slot->next);
}

void operators_find(void)
{
    if (!_ZSt15get_new_handlerv)
        return;
#define FIND(name, ...) find(&name##_slot, #name);
    NEW_OPERATORS(FIND)
    DELETE_OPERATORS(FIND)
}

bool is_counted_operator(const void *caller)
{
    return _ZnwmSt11align_val_t_slot.counted_here && is_allocator_code(caller);
}

/* The real operator calls the new-handler, and throws. */
static new_function *find_late_operator(const char *name)
{
    static const char *const libraries[] = {"libstdc++.so.6", "libc++.so.1"};

    for (size_t i = 0; i < sizeof libraries / sizeof libraries[0]; i++) {
        void *library = dlopen(libraries[i], RTLD_LAZY | RTLD_NOLOAD);

        if (library)
            return (new_function *)dlsym(library, name);
    }
    return NULL;
}

__attribute__((noinline)) static void *new_by_malloc(const char *name, bool is_aligned, size_t size,
                                                     size_t second, size_t third)
{
    void *block = is_aligned ? memalign(second, size ? size : 1) : malloc(size ? size : 1);
    new_function *late = block ? NULL : find_late_operator(name);

    return late ? late(size, second, third) : block;
}

#define DEFINE_NEW(name, is_aligned)                                      \
    EXPORT new_function name;                                             \
    void *name(size_t size, size_t second, size_t third)                  \
    {                                                                     \
        new_function *next = (new_function *)name##_slot.next;            \
        if (!next)                                                        \
            return new_by_malloc(#name, is_aligned, size, second, third); \
        if (!name##_slot.counted_here || heap_count(size))                \
            return next(size, second, third);                             \
        return heap_allocated(next(size, second, third), size);           \
    }

#define DEFINE_DELETE(name)                                              \
    EXPORT delete_function name;                                         \
    void name(void *block, size_t second, size_t third)                  \
    {                                                                    \
        if (name##_slot.counted_here && heap_may_be_sampled(block))      \
            heap_releasing(block);                                       \
        if (name##_slot.next)                                            \
            ((delete_function *)name##_slot.next)(block, second, third); \
        else                                                             \
            free(block);                                                 \
    }

NEW_OPERATORS(DEFINE_NEW)
DELETE_OPERATORS(DEFINE_DELETE)
