/* Spends CPU time in places that a chain of frame pointers gets wrong (200 ms each), and in one
 * that a copy of the stack does not get past (600 ms). For x86-64. */
#include "burn.h"

#include <alloca.h>
#include <sys/mman.h>

typedef void code(void);

#define COUNT_DOWN "\xb8\0\0\x10\0\xff\xc8\x75\xfc" /* mov $0x100000,%eax; 1: dec %eax; jnz 1b */

static code *generate(const char *bytes, size_t size)
{
    char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    memcpy(page, bytes, size);
    mprotect(page, 4096, PROT_READ | PROT_EXEC);
    return (code *)page;
}

static int goes_on(int part)
{
    return clock_ns(CLOCK_THREAD_CPUTIME_ID) < part * 200 * MS;
}

/* One generated function calls another, and both leave the frame pointer as it is. */
static NAMED void nested(void)
{
    static const char bytes[] = "\x53\xe8\2\0\0\0\x5b\xc3" /* push; call 1f; pop; ret; 1: */
                                "\x53" COUNT_DOWN "\x5b\xc3";
    code *outer = generate(bytes, sizeof bytes);

    while (goes_on(1))
        outer();
}

/* As in valgrind, the code runs in its dispatcher's frame, and leaves by a jump. */
void dispatch(code *block);
__asm__(".text\n"
        "dispatch: push %rbp; push %rdi; push $0; xor %ebp,%ebp; lea 1f(%rip),%rsi; jmp *%rdi\n"
        "1: pop %rdi; pop %rdi; pop %rbp; ret");

static NAMED void dispatched(void)
{
    /* call *%rax, so that the block's address looks like a return address; jmp *%rsi */
    static const char bytes[] = "\xff\xd0" COUNT_DOWN "\xff\xe6";
    code *block = (code *)((char *)generate(bytes, sizeof bytes) + 2);

    while (goes_on(2))
        dispatch(block);
}

static NAMED void with_buffer(void)
{
    volatile char buffer[40 << 10];

    buffer[0] = 0;
    for (int i = 0; i < 500000; i++)
        buffer[0]++;
}

static NAMED void untouched(void)
{
    volatile char gap[16 << 10]; /* The loader has used the pages above. */
    code *volatile call = with_buffer;

#ifdef AT_PAGE_START /* The callee's SP is then in another page than the byte that it uses. */
    char *volatile shift = alloca(((uintptr_t)alloca(16) + 48) % 4096);

    (void)shift;
#endif
    for (gap[0] = 0; goes_on(5);)
        call();
}

int main(void)
{
    nested();
    dispatched();
    untouched();
    KEEP_FRAME();
    return 0;
}
