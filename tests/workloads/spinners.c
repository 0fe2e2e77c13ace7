/* Spends CPU time in two threads, or `deep` in a recursion, or in `generated` code. */
#include "burn.h"

#include <sys/mman.h>

static NAMED void *spin(void *unused)
{
    burn(150 * MS);
    return unused;
}

static NAMED void recurse(int depth)
{
    if (depth)
        recurse(depth - 1);
    else
        spin(NULL);
    KEEP_FRAME();
}

static NAMED void call_generated(void (*code)(void))
{
    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < 100 * MS)
        code();
}

/* It counts down in the register of the frame pointer. */
static NAMED void generate(void)
{
    static const char code[] = "\x55\x53\x53"     /* push %rbp; push %rbx; push %rbx */
                               "\xbd\0\0\x10\0"   /* mov $0x100000,%ebp */
                               "\xff\xcd\x75\xfc" /* 1: dec %ebp; jnz 1b */
                               "\x5b\x5b\x5d\xc3";
    char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    for (size_t i = 0; i < sizeof code; i++)
        page[i] = code[i];
    mprotect(page, 4096, PROT_READ | PROT_EXEC);
    call_generated((void (*)(void))page);
    KEEP_FRAME();
}

int main(int argc, char **argv)
{
    pthread_t thread;

    if (argc > 1 && strcmp(argv[1], "deep") == 0) {
        recurse(2000);
    } else if (argc > 1) {
        generate();
    } else {
        pthread_create(&thread, NULL, spin, NULL);
        spin(NULL);
        pthread_join(thread, NULL);
    }
    return 0;
}
