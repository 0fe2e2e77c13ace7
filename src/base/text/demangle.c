/* libiberty declares an xrealloc of its own, so base/alloc.h cannot be included here. */
#include "base/text/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <string.h>
#include <sys/param.h>

/* libiberty's use of the stack grows with a name's length, and back references can make the
 * result exponentially long. */
enum { MAX_MANGLED = 8192, MAX_DEMANGLED = 16384 };

struct output {
    char text[MAX_DEMANGLED];
    size_t size;
    jmp_buf full;
};

bool is_mangled(const char *name)
{
    return name[0] == '_' && (name[1] == 'Z' || name[1] == 'R');
}

const char *plain_symbol(const char *name, struct arena *arena)
{
    static const char *const suffixes[] = {
        ".constprop.", ".isra.",      ".part.",   ".cold",   ".lto_priv.",
        ".llvm.",      ".localalias", ".__uniq.", ".clone.", ".specialized.",
    };
    static const char internal[] = "__GI_";

    if (strncmp(name, internal, strlen(internal)) == 0)
        name += strlen(internal);

    size_t length = strcspn(name, "@");

    for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
        const char *at = strstr(name, suffixes[i]);

        if (at && at > name)
            length = MIN(length, (size_t)(at - name));
    }
    return arena_copy(arena, name, length ? length : strlen(name));
}

static void append(const char *text, size_t size, void *context)
{
    struct output *output = context;
    const size_t taken = MIN(size, MAX_DEMANGLED - output->size);

    memcpy(output->text + output->size, text, taken);
    output->size += taken;
    if (taken < size)
        longjmp(output->full, 1);
}

/* Old Rust names are valid C++ names too, so Rust goes first. */
static bool run_demanglers(const char *name, int options, struct output *output)
{
    if (setjmp(output->full))
        return true;
    output->size = 0;
    if (rust_demangle_callback(name, 0, append, output))
        return true;
    output->size = 0;
    return cplus_demangle_v3_callback(name, options | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT, append,
                                      output);
}

static const char *demangle_with(const char *name, int options, struct arena *arena)
{
    static _Thread_local struct output output;

    return is_mangled(name) && strlen(name) <= MAX_MANGLED &&
                   run_demanglers(name, options, &output) && output.size
               ? arena_copy(arena, output.text, output.size)
               : name;
}

const char *demangle(const char *name, struct arena *arena)
{
    return demangle_with(name, 0, arena);
}

const char *demangle_parameters(const char *name, struct arena *arena)
{
    const char *bare = demangle(name, arena);
    const char *whole = demangle_with(name, DMGL_PARAMS | DMGL_RET_DROP, arena);
    const size_t length = strlen(bare);

    return strncmp(whole, bare, length) == 0 && whole[length] == '(' ? whole + length : "";
}
