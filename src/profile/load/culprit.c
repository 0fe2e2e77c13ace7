/* Who is to blame for a block of memory. */
#include "profile/load/loader.h"

#include "base/file.h"
#include "base/text/escape.h"

#include <strings.h>

enum { MAX_STEPS = 200 };

static bool starts_with_any(const char *name, const char *const *starts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (text_starts_with(name, starts[i]))
            return true;
    return false;
}

/* Such as xmalloc, g_realloc_n and sqlite3DbMallocRaw; but not a user's `grow_by_realloc`. */
static bool is_named_like_malloc(const char *name)
{
    static const char *const verbs[] = {"malloc",  "calloc", "realloc", "strdup",
                                        "strndup", "memdup", "memalign"};
    static const char *const libraries[] = {
        "sqlite3", "Py",   "_Py",    "CRYPTO_",     "Perl_safesys", "ruby_",   "objspace_",
        "xml",     "ztry", "g_try_", "llvm::safe_", "__libc_",      "__rust_", "__rdl_"};
    enum { LONGEST_PREFIX = 3 };
    const bool is_of_library = starts_with_any(name, libraries, COUNT(libraries));

    if (!is_of_library && (strchr(name, ':') || text_starts_with(name, "do_")))
        return false;
    for (size_t i = 0; i < COUNT(verbs); i++) {
        const char *verb = strcasestr(name, verbs[i]);

        if (verb && (is_of_library || (verb - name <= LONGEST_PREFIX &&
                                       strlen(verb) <= strlen(verbs[i]) + strlen("_usable") &&
                                       (verb > name || !verb[strlen(verbs[i])]))))
            return true;
    }
    return false;
}

bool is_allocator_wrapper(const char *function)
{
    static const char *const wrappers[] = {
        "operator new",
        "__rust_alloc",
        "__rdl_alloc",
        "__rg_",
        "__rustc::__r",
        "alloc::alloc::",
        "<alloc::alloc::Global",
        "std::alloc::",
        "<std::alloc::System",
        "std::sys::alloc::",
        "std::sys::pal::unix::alloc::",
        "std::sys::unix::alloc::",
        "std::__new_allocator<",
        "__gnu_cxx::new_allocator<",
        "std::allocator<",
        "std::allocator_traits<",
        "std::__1::allocator<",
        "std::__1::allocator_traits<",
        "std::__1::__libcpp_allocate",
        "std::__1::__libcpp_operator_new",
        "reallocarray",
        "llvm::allocate_buffer",
        "os::malloc",
        "os::realloc",
        "v8::internal::AlignedAlloc",
    };

    return starts_with_any(function, wrappers, COUNT(wrappers)) || is_named_like_malloc(function);
}

/* A container or a string allocates for its user. */
static bool is_standard_library(const char *function, const char *file)
{
    static const char *const scopes[] = {
        "std::",  "__gnu_cxx::", "alloc::", "core::",      "hashbrown::",
        "<std::", "<alloc::",    "<core::", "<hashbrown::"};

    return starts_with_any(function, scopes, COUNT(scopes)) || strstr(file, "/include/c++/") ||
           text_starts_with(file, "/rustc/");
}

/* So do asprintf, getline and dlopen. */
static bool is_in_libc(struct loader *loader, const struct frame_record *frame)
{
    static const char *const files[] = {"libc.so.", "ld-linux"};
    const struct module_record *module = catalog_find(loader, RECORD_MODULE, frame->module);

    return module && starts_with_any(path_last_part(module->path), files, COUNT(files));
}

/* Looks at one more function, from the innermost out. Returns false once both names are known. */
static bool consider(struct culprit *best, struct culprit *fallback, struct culprit next,
                     bool in_libc)
{
    const bool is_library = in_libc || is_standard_library(next.function, next.file);

    /* Whatever a wrapper calls is part of the allocator, though it may have no name that says so.
     */
    if (is_allocator_wrapper(next.function)) {
        *best = *fallback = (struct culprit){0};
        return true;
    }
    if (best->function && strcmp(next.function, best->function) != 0 && !is_library) {
        best->caller = next.function;
        return false;
    }
    if (best->function)
        return true;
    if (!fallback->function)
        *fallback = next;
    if (!is_library)
        *best = next;
    return true;
}

struct culprit culprit_of(struct loader *loader, int64_t stack)
{
    struct culprit best = {0}, fallback = {0};
    const struct stack_record *node;
    size_t steps = 0;

    for (; steps++ < MAX_STEPS && (node = catalog_find(loader, RECORD_STACK, stack));
         stack = node->caller) {
        const struct frame_record *frame = catalog_find(loader, RECORD_FRAME, node->frame);
        const struct line_record *line =
            frame ? catalog_find(loader, RECORD_LINE, frame->line) : NULL;
        const bool in_libc = line && is_in_libc(loader, frame);

        for (; line && steps++ < MAX_STEPS; line = catalog_find(loader, RECORD_LINE, line->outer)) {
            const struct function_record *function =
                catalog_find(loader, RECORD_FUNCTION, line->function);

            if (function && !consider(&best, &fallback,
                                      (struct culprit){function->name, "", function->file,
                                                       (uint32_t)line->line},
                                      in_libc))
                return best;
        }
    }
    return best.function       ? best
           : fallback.function ? fallback
                               : (struct culprit){FRAME_LOST, "", ""};
}
