/* jit [late|dump]: burns 500 ms under each of two generated functions, which lie at the same
 * address one after the other. Each is announced at once in /tmp/perf-PID.map. With `late` that is
 * written at exit, and has only the second. With `dump` both go in a jitdump file, which is flushed
 * at exit. It prints the file's path. */
#include "burn.h"

#include <stdint.h>
#include <sys/mman.h>

enum { CODE_SIZE = 32 };

static enum { AT_ONCE, LATE, DUMP } mode;

static NAMED void first_work(void)
{
    burn(500 * MS);
}

static NAMED void second_work(void)
{
    burn(500 * MS);
}

static void announce(FILE *file, void *page, const char *name)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);

    const uint64_t size = 7 * sizeof size + strlen(name) + 1 + CODE_SIZE;
    const uint64_t load[7] = {
        size << 32, now.tv_sec * 1000 * MS + now.tv_nsec, 0, (uintptr_t)page, (uintptr_t)page,
        CODE_SIZE};

    if (mode == DUMP) {
        fwrite(load, sizeof load, 1, file);
        fwrite(name, strlen(name) + 1, 1, file);
        fwrite(page, CODE_SIZE, 1, file);
    } else {
        fprintf(file, "%lx %x %s\n", (unsigned long)page, CODE_SIZE, name);
        fflush(file);
    }
}

static NAMED void generate_and_run(FILE *file, void *page, const char *name, void (*work)(void))
{
    /* push %rbp; mov %rsp,%rbp; sub $32,%rsp; call *%rdi; leave; ret */
    static const char code[] = "\x55\x48\x89\xe5\x48\x83\xec\x20\xff\xd7\xc9\xc3";

    memset(page, mode == AT_ONCE ? 0 : name[4], CODE_SIZE);
    memcpy(page, code, sizeof code);
    if (mode != LATE)
        announce(file, page, name);
    ((void (*)(void (*)(void)))page)(work);
    KEEP_FRAME();
}

int main(int argc, char **argv)
{
    const uint32_t header[10] = {0x4a695444, 1, sizeof header};
    void *page =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char path[64];

    mode = argc < 2 ? AT_ONCE : strcmp(argv[1], "late") == 0 ? LATE : DUMP;
    snprintf(path, sizeof path, mode == DUMP ? "/tmp/jit-%d.dump" : "/tmp/perf-%d.map", getpid());

    FILE *file = mode == LATE ? NULL : fopen(path, "w+");

    if (mode == DUMP) {
        fwrite(header, sizeof header, 1, file);
        CHECK(mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(file), 0) != MAP_FAILED);
    }
    generate_and_run(file, page, "jit first", first_work);
    generate_and_run(file, page, "jit second", second_work);
    if (mode == LATE)
        announce(file = fopen(path, "w"), page, "jit second");
    puts(path);
    return fclose(file);
}
