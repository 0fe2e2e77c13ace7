#include "runtime/jit/spelling.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/text/escape.h"
#include "unwind/rules.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define JAVA_FRAMES "-XX:+PreserveFramePointer"

/* Moves `*end` back over ":NUMBER" if that is there, and returns the number. */
static uint32_t take_number(const char *text, const char **end)
{
    const char *at = *end;

    while (at > text && isdigit((unsigned char)at[-1]))
        at--;
    if (at == *end || at == text || at[-1] != ':')
        return 0;
    *end = at - 1;
    return (uint32_t)strtoul(at, NULL, 10);
}

/* The function's name may hold spaces, as in "get size", and so may a path after its start. */
static const char *find_script(const char *text, const char *end)
{
    const char *last = NULL;

    for (const char *at = text; (at = memchr(at, ' ', (size_t)(end - at)));) {
        last = ++at;
        if (*at == '/' || text_starts_with(at, "file:"))
            break;
    }
    return last;
}

/* V8: "JS:*name /path/script.js:LINE:COLUMN", where the sign is the tier. */
static bool parse_javascript(const char *text, struct arena *strings, struct source_frame *frame)
{
    static const char *const kinds[] = {
        "JS:", "LazyCompile:", "Function:", "InterpretedFunction:", "Script:", "Eval:"};
    const char *name = NULL, *end = text + strlen(text);

    for (size_t i = 0; i < COUNT(kinds) && !name; i++)
        name = text_starts_with(text, kinds[i]) ? text + strlen(kinds[i]) : NULL;
    if (!name)
        return false;
    name += strspn(name, "*^~+'");

    const uint32_t last = take_number(name, &end), before = take_number(name, &end);
    const char *script = last ? find_script(name, end) : NULL;

    if (!script) {
        frame->function = *name ? name : text;
        return true;
    }

    const size_t length = (size_t)(script - 1 - name);

    script += text_starts_with(script, "file://") ? strlen("file://") : 0;
    frame->file = arena_copy(strings, script, script < end ? (size_t)(end - script) : 0);
    frame->start_line = before ? before : last;
    if (length) {
        frame->function = arena_copy(strings, name, length);
        frame->home = arena_copy(strings, script, strlen(script));
    } else {
        char *made = xasprintf("<anonymous %s:%u>", path_last_part(frame->file), frame->start_line);

        frame->function = arena_copy(strings, made, strlen(made));
        free(made);
    }
    return true;
}

/* .NET: "void [app] Type::Method()[OptimizedTier1]". */
static const char *without_dotnet_tier(const char *text, struct arena *strings)
{
    const char *tier = strrchr(text, '[');

    return tier && tier > text && tier[-1] == ')' &&
                   (strstr(tier, "Tier") || strstr(tier, "Jitted]") || strstr(tier, "Optimized") ||
                    strcmp(tier, "[PreJIT]") == 0)
               ? arena_copy(strings, text, (size_t)(tier - text))
               : text;
}

struct source_frame spelling_parse(const char *announced, struct arena *strings)
{
    struct source_frame frame = {.file = ""};

    if (!parse_javascript(announced, strings, &frame))
        frame.function = without_dotnet_tier(announced, strings);
    frame.system_name = frame.function;
    return frame;
}

static bool proc_file_has(pid_t pid, const char *name, const char *word)
{
    char *path = xasprintf("/proc/%d/%s", pid, name);
    struct buffer text = {0};
    const bool found = file_read(path, 64 << 20, &text, NULL) && text.size &&
                       memmem(text.bytes, text.size, word, strlen(word));

    buffer_free(&text);
    free(path);
    return found;
}

struct advice spelling_advise(pid_t pid)
{
    char link[32], path[PATH_MAX] = "";

    snprintf(link, sizeof link, "/proc/%d/exe", pid);

    const char *program = readlink(link, path, sizeof path - 1) > 0 ? path_last_part(path) : "";

    if (text_starts_with(program, "node"))
        return (struct advice){"JavaScript functions have no names: run node with "
                               "--perf-basic-prof --interpreted-frames-native-stack"};
    if (proc_file_has(pid, "maps", "/libjvm.so"))
        return (struct advice){
            "Java methods have no names: run java (17 or later) with "
            "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit. If it outlives "
            "the recording, call `jcmd PID Compiler.perfmap` before that ends",
            READS_GENERATED_CODE || proc_file_has(pid, "cmdline", JAVA_FRAMES) ||
                    proc_file_has(pid, "environ", JAVA_FRAMES)
                ? NULL
                : "Java's stacks are cut, or skip callers, unless java runs with " JAVA_FRAMES};
    return (struct advice){"generated code has no names: have its compiler write "
                           "/tmp/perf-PID.map or a jitdump file, as it would for perf",
                           .has_trampolines = text_starts_with(program, "python")};
}

const char *spelling_language(const char *path)
{
    const char *name = path_last_part(path);

    if (strcmp(name, "node") == 0 || text_starts_with(name, "libnode.so"))
        return "JavaScript";
    return strcmp(name, "libjvm.so") == 0 ? "Java" : NULL;
}
