/* Runs code that no file backs any more. `remap` puts all its code on anonymous pages, as programs
 * do for huge pages; `copy` copies one function. It says when that is done, and then works. */
#define _GNU_SOURCE 1
#include "burn.h"

#include <sys/mman.h>

extern char __executable_start[], __etext[], __start_portable[], __stop_portable[];

static __attribute__((noinline, section("portable"))) unsigned long stir(unsigned long value)
{
    for (volatile int i = 0; i < 100000; i++)
        value = value * 0x9e3779b97f4a7c15 ^ value >> 29;
    return value;
}

static char *executable_copy(const char *from, size_t size)
{
    char *to = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    memcpy(to, from, size);
    __builtin___clear_cache(to, to + size);
    mprotect(to, size, PROT_READ | PROT_EXEC);
    return to;
}

static NAMED void work(unsigned long (*function)(unsigned long), int64_t duration)
{
    for (const int64_t end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + duration;
         clock_ns(CLOCK_THREAD_CPUTIME_ID) < end;)
        function(1);
}

int main(int argc, char **argv)
{
    const size_t page = (size_t)getpagesize();
    char *code = __executable_start + ((size_t)((char *)main - __executable_start) & -page);
    const size_t size = ((size_t)(__etext - code) + page - 1) & -page;
    void *function = stir;

    if (argc > 1 && strcmp(argv[1], "copy") == 0)
        function = executable_copy(__start_portable, (size_t)(__stop_portable - __start_portable));
    else
        mremap(executable_copy(code, size), size, size, MREMAP_MAYMOVE | MREMAP_FIXED, code);
    puts("ready");
    fflush(stdout);
    work(function, argc > 2 ? 60000 * MS : 200 * MS);
    return 0;
}
