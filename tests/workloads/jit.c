/* jit: burns 200 ms under each of two generated functions, which lie at the same address one after
 * the other and are announced in /tmp/perf-PID.map. */
#include "burn.h"

#include <sys/mman.h>

static NAMED void first_work(void)
{
    burn(200 * MS);
}

static NAMED void second_work(void)
{
    burn(200 * MS);
}

static NAMED void generate_and_run(FILE *map, void *page, const char *name, void (*work)(void))
{
    /* push %rbp; mov %rsp,%rbp; sub $32,%rsp; call *%rdi; leave; ret */
    static const char code[] = "\x55\x48\x89\xe5\x48\x83\xec\x20\xff\xd7\xc9\xc3";

    memcpy(page, code, sizeof code);
    fprintf(map, "%lx %zx %s\n", (unsigned long)page, sizeof code, name);
    fflush(map);
    ((void (*)(void (*)(void)))page)(work);
    usleep(200 * 1000); /* The map has no times, so the recorder must catch up. */
}

int main(void)
{
    void *page =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char path[64];

    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());

    FILE *map = fopen(path, "w");

    CHECK(page != MAP_FAILED && map != NULL);
    generate_and_run(map, page, "jit first", first_work);
    generate_and_run(map, page, "jit second", second_work);
    return remove(path);
}
