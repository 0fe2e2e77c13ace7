#include "profile/formats/strangers.h"

#include "base/array.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdbool.h>

enum { SNIFFED_BYTES = 1 << 16, SNIFFED_LINES = 40, SNIFFED_COLUMNS = 256 };

#define UNREAD(what) "it is " what ", which Vigil does not read"
#define COLLAPSE(tool) "; FlameGraph's stackcollapse-" tool ".pl makes folded stacks of it"

static const char *const by_start[][2] = {
    {"PERFILE2", "it is a compressed perf.data; run gunzip on it first"},
    {"\177ELF", "it is a program, not a profile; `vigil run -- PROGRAM` profiles one"},
    {"\x28\xb5\x2f\xfd", "it is compressed with zstd; run unzstd on it first"},
    {"\3757zXZ", "it is compressed with xz; run unxz on it first"},
    {"BZh9", "it is compressed with bzip2; run bunzip2 on it first"},
    {"PK\3\4", "it is a zip archive; unpack it first"},
    {"\x1f\x8b", "it is gzipped twice; run gunzip on it first"},
    {"<?xml", "it is a picture, not a profile; give the .pprof file beside it"},
    {"<svg", "it is a picture, not a profile; give the .pprof file beside it"},
    {"<!DOCTYPE", "it is a web page, not a profile"},
    {"<!doctype", "it is a web page, not a profile"},
    {"gmon\1", UNREAD("gprof's gmon.out")},
    {"JAVA PROFILE", UNREAD("a Java HPROF dump")},
    {"\373\251\3", UNREAD("Python's cProfile data")},
    {"{\251\3", UNREAD("Python's cProfile data")},
    {"\373)\3", UNREAD("Python's cProfile data")},
};

/* Each is followed by a NUL. */
static const char *const by_first_word[][2] = {
    {"FLR", UNREAD("a Java Flight Recorder file") "; jfrconv makes folded stacks of it"},
    {"memray", UNREAD("a capture of Memray")},
    {"go 1.* trace",
     UNREAD("a Go execution trace") "; `go tool trace -pprof` makes profiles of it"},
};

static const char *const by_json_key[][2] = {
    {"speedscope.app", "it is JSON for speedscope, which Vigil does not read"},
    {"\"traceEvents\"", "it is JSON, a Chrome trace, which Vigil does not read"},
    {"\"callFrame\"", "it is JSON, a profile of V8, which Vigil does not read"},
    {"\"preprocessedProfileVersion\"", "it is JSON for the Firefox Profiler, which Vigil does not "
                                       "read"},
    {"\"dhatFileVersion\"", "it is JSON of Valgrind's DHAT, which Vigil does not read"},
    {"\"", "it is JSON, not a profile; give a run's folder or a .pprof file"},
};

/* Patterns for a line without its indentation. The first that any line matches counts. */
static const char *const by_line[][2] = {
    {"time_unit: *", UNREAD("the output of Valgrind's massif")},
    {"# callgrind format", UNREAD("callgrind's format")},
    {"events: *", UNREAD("callgrind's or cachegrind's format")},
    {"v 1[0-9][0-9][0-9][0-9] [0-9]",
     UNREAD("heaptrack's format") "; `heaptrack_print -F` makes folded stacks of it"},
    {"Flat profile:", UNREAD("a report of gprof")},
    {"# Samples: * of event*",
     "it is a report of perf; give perf.data, or what `perf script` prints"},
    {"Performance counter stats for *", "it is the output of `perf stat`, which has no stacks"},
    {"# tracer: *", UNREAD("a trace of ftrace")},
    {"Attaching * probe*", UNREAD("the output of bpftrace") COLLAPSE("bpftrace")},
    {"@*[[]", UNREAD("the output of bpftrace") COLLAPSE("bpftrace")},
    {"- * ([0-9]*)", UNREAD("the output of a BCC tool") "; with -f it prints folded stacks"},
    {"*[[:alnum:]]`*+0x*", UNREAD("the output of DTrace") "; FlameGraph's stackcollapse.pl makes "
                                                          "folded stacks of it"},
    {"Full thread dump *", UNREAD("a Java thread dump") COLLAPSE("jstack")},
    {"--- Execution profile ---", UNREAD("async-profiler's text") "; use its `-o collapsed`"},
    {"--- heapz *", UNREAD("a Java heapz profile") "; `pprof -proto` converts it"},
    {"format = java", UNREAD("a Java contention profile") "; `pprof -proto` converts it"},
    {"--- threadz *", UNREAD("a threadz dump") "; `pprof -proto` converts it"},
    {"--- symbol", UNREAD("the symbolized text of jeprof or pprof") "; give the original file"},
    {"goroutine [0-9]* [[]*]:", UNREAD("a dump of goroutines") "; ask Go for debug=0 or debug=1"},
    {"Showing nodes accounting *", "it is a report of pprof; give the profile that it was made of"},
    {"-----------+--*", "it is a report of pprof; give the profile that it was made of"},
    {"PeriodType: *", "it is a report of pprof; give the profile that it was made of"},
    {"goos: *", "it is the output of Go benchmarks, which has no stacks; benchstat reads it"},
    {"* function calls *in * seconds", UNREAD("a report of Python's cProfile")},
    {"v8-version,*", UNREAD("V8's log")},
    {"% time *syscall", "it is a summary of strace, which has no stacks"},
    {"#0  *", UNREAD("a debugger's backtrace") COLLAPSE("gdb")},
    {"digraph *", "it is a graph in DOT, not a profile"},
};

static bool is_json(const char *bytes, size_t size)
{
    size_t at = 1;

    while (at < size && isspace((unsigned char)bytes[at]))
        at++;
    return at < size &&
           ((*bytes == '{' && bytes[at] == '"') || (*bytes == '[' && bytes[at] == '{'));
}

const char *stranger_by_first_bytes(const char *bytes, size_t size)
{
    for (size_t i = 0; i < COUNT(by_start); i++)
        if (size >= strlen(by_start[i][0]) &&
            memcmp(bytes, by_start[i][0], strlen(by_start[i][0])) == 0)
            return by_start[i][1];
    for (size_t i = 0; memchr(bytes, 0, MIN(size, SNIFFED_COLUMNS)) && i < COUNT(by_first_word);
         i++)
        if (fnmatch(by_first_word[i][0], bytes, 0) == 0)
            return by_first_word[i][1];
    for (size_t i = 0; is_json(bytes, size) && i < COUNT(by_json_key); i++)
        if (memmem(bytes, MIN(size, SNIFFED_BYTES), by_json_key[i][0], strlen(by_json_key[i][0])))
            return by_json_key[i][1];
    return NULL;
}

const char *stranger_by_lines(const char *text)
{
    size_t found = COUNT(by_line), stacks = 0, others = 0;

    for (size_t number = 0; *text && number < SNIFFED_LINES; number++) {
        const size_t length = strcspn(text += strspn(text, " \t\n"), "\n");
        char line[SNIFFED_COLUMNS] = "";

        memcpy(line, text, MIN(length, sizeof line - 1));
        if (memchr(text, ';', length) && isdigit((unsigned char)text[length - 1]))
            stacks++;
        else
            others += length && *text != '#';
        for (size_t i = 0; i < found; i++)
            if (fnmatch(by_line[i][0], line, 0) == 0)
                found = i;
        text += length;
    }
    /* Folded stacks may have any name, and any comment. */
    return found < COUNT(by_line) && stacks <= others ? by_line[found][1] : NULL;
}
