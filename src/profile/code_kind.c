/* The tables hold facts about languages and their toolchains, and name no application. A new
 * runtime adds its modules and the folder of its standard library. */
#include "profile/code_kind.h"

#include "base/file.h"
#include "base/text/escape.h"
#include "profile/regroup.h"

#include <pthread.h>
#include <regex.h>

/* Each list has a space after every word. */
#define SYSTEM_MODULES                                                                     \
    "libc.so libc-2 libm.so libm-2 libmvec. libpthread libdl. librt. ld- [vdso] libgcc_s " \
    "libstdc++ libc++ libgomp. libomp. libpython python3 libvigil [kernel "
#define SYSTEM_SCOPES "std:: __ _int_ _IO_ _dl_ core:: alloc:: hashbrown:: pthread_ [unknown] "
#define SYSTEM_FOLDERS "/include/c++/ /rustc/ /lib/python3 <frozen "
#define GO_PACKAGES                                                                             \
    "archive bufio bytes cmp compress container context crypto database debug encoding errors " \
    "expvar flag fmt go hash html image index internal io iter log maps math mime net os path " \
    "reflect regexp runtime slices sort strconv strings sync syscall text time unicode unique " \
    "vendor "
#define ALLOCATOR_MODULES "libjemalloc libtcmalloc libmimalloc "
#define ALLOCATOR_SCOPES                                                                        \
    "__rg_ __rustc::__r alloc::alloc:: std::alloc:: std::sys::alloc:: std::sys::unix::alloc:: " \
    "std::sys::pal::unix::alloc:: std::allocator std::__new_allocator< "                        \
    "__gnu_cxx::new_allocator< std::__1::allocator std::__1::__libcpp_allocate "                \
    "std::__1::__libcpp_operator_new __rust_alloc __rdl_alloc "

/* A wrapper is one of libc's allocating functions behind the mark that C libraries use for a
 * namespace: xmalloc, g_realloc_n, CRYPTO_malloc, lib2MemMalloc. A phrase is the user's own:
 * grow_by_realloc, do_malloc, malloc_heavy. */
#define VERB "([mMcC]alloc|[rR]ealloc|[sS]trn?[dD]up|memdup|memalign)"
#define MARK "([a-z]{1,3}|[a-z]{1,2}_|[a-z]+_x|__[a-z]+_|[a-z]+[0-9]_?|[A-Z][A-Za-z]*_?)"
#define QUALIFIER "([A-Z][a-z]{1,3}|(try|safe|checked|raw|sys)_?)"
#define WRAPPER \
    "^_*((" MARK "|" QUALIFIER ")" QUALIFIER "*" VERB "[A-Za-z_0-9]{0,9}|" VERB "(array)?)$"
#define PHRASES "do_ doM doC doR by_ no_ use via run test Test Bench preall "

static regex_t wrapper;

static void compile_wrapper(void)
{
    regcomp(&wrapper, WRAPPER, REG_EXTENDED | REG_NOSUB);
}

/* What follows the first word of `list` that `text` begins with, or NULL. */
static const char *after_any(const char *text, const char *list)
{
    for (const char *end; *list; list = end + 1) {
        end = strchr(list, ' ');
        if (*text == *list && strncmp(text, list, (size_t)(end - list)) == 0)
            return text + (end - list);
    }
    return NULL;
}

static bool is_named_like_malloc(const char *function)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    char name[64];
    const size_t length = strcspn(function, "(<");

    if (length >= sizeof name)
        return false;
    *(char *)mempcpy(name, function, length) = '\0';

    const char *scope = strrchr(name, ':'), *own = scope ? scope + 1 : name;

    pthread_once(&once, compile_wrapper);
    return (strstr(own, "lloc") || strcasestr(own, "dup") || strstr(own, "align")) &&
           !after_any(own, PHRASES) && regexec(&wrapper, own, 0, NULL, 0) == 0;
}

static bool is_system_file(const char *file)
{
    for (const char *at = file; at; at = strchr(at + 1, '/')) {
        if (after_any(at, SYSTEM_FOLDERS))
            return !strstr(at, "-packages/");
        if (!*at)
            break;
    }
    return false;
}

static bool is_go_library(const char *function, const char *file)
{
    char package[16] = " ";
    const size_t length = strcspn(function, "./");

    if (!function[length] || length > sizeof package - 3 ||
        (*file && !text_ends_with(file, ".go") && !text_ends_with(file, ".s")))
        return false;
    *(char *)mempcpy(package + 1, function, length) = ' ';
    /* go.uber.org/zap begins with a host's name. */
    return strstr(" " GO_PACKAGES, package) &&
           (function[length] == '/' || !memchr(function, '/', strcspn(function, "[")));
}

enum code_kind code_kind_of(const char *function, const char *file, const char *module)
{
    const char *name = function + (*function == '<'); /* as in Rust's <Type as Trait>::method */

    module = path_last_part(module);
    if (is_admission(function))
        return CODE_UNSEEN;
    if (text_ends_with(function, "_[k]"))
        return CODE_SYSTEM;
    if (text_starts_with(name, "operator new") || after_any(name, ALLOCATOR_SCOPES) ||
        after_any(module, ALLOCATOR_MODULES) || is_named_like_malloc(name))
        return CODE_ALLOCATOR;
    if (text_ends_with(file, ".py") || *file == '<')
        return is_system_file(file) ? CODE_SYSTEM : CODE_OWN;
    if (after_any(module, SYSTEM_MODULES) || after_any(name, SYSTEM_SCOPES) ||
        strcmp(name, "_start") == 0 || (!*module && text_starts_with(name, "sys_")) ||
        text_ends_with(name, "@plt") || is_system_file(file) || is_go_library(name, file))
        return CODE_SYSTEM;
    return CODE_OWN;
}

enum code_kind frame_code_kind(const struct profile *profile, const struct frame *frame)
{
    return code_kind_of(profile_text(profile, frame->name), profile_text(profile, frame->file),
                        module_name(profile, profile->locations.items[frame->location].mapping));
}

bool *own_function_names(const struct profile *profile)
{
    bool *is_own = xcalloc(profile_string_count(profile), sizeof *is_own);
    uint64_t *judged_in = xcalloc(profile->functions.count, sizeof *judged_in); /* a mapping + 1 */

    ARRAY_EACH (location, profile->locations)
        for (uint32_t i = 0; i < location->line_count; i++) {
            const uint32_t index = location->lines[i].function;
            const struct function *function = &profile->functions.items[index];

            if (judged_in[index] != location->mapping + UINT64_C(1))
                is_own[function->name] |=
                    code_kind_of(profile_text(profile, function->name),
                                 profile_text(profile, function->file),
                                 module_name(profile, location->mapping)) == CODE_OWN;
            judged_in[index] = location->mapping + UINT64_C(1);
        }
    free(judged_in);
    return is_own;
}

size_t frames_owner(const frame_list *frames, const bool *is_own)
{
    for (size_t i = 0; i < frames->count; i++)
        if (is_own[frames->items[i].name])
            return i;
    return 0;
}

bool is_unnamed(const char *function)
{
    return strstr(function, "+0x") || text_starts_with(function, "0x") ||
           text_ends_with(function, " (unnamed code)");
}
