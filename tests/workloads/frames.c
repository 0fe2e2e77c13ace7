/* frames MODE: runs through frames that are hard to unwind. Breakpoints mark the stretch that a
 * test steps through, or the place where it looks; without a tracer they end the program. */
#define _GNU_SOURCE
#include "burn.h"

#include <alloca.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>
#include <ucontext.h>

/* The long form, since int3 is also padding, where a search of the code would stop. */
#define MARK() __asm__ volatile(".byte 0xcd, 3; nop" ::: "memory")

static volatile size_t scratch_size = 2000;

/* None of these has an unwind table. */
void bare_pushes(void (*callback)(void));
void bare_frame_pointer(void (*callback)(void));
void bare_no_return(void (*callback)(void));
__asm__(".text\n"
        ".type bare_pushes, @function\n"
        "bare_pushes: push %rbx; push %rbp; sub $40, %rsp; mov %r12, 8(%rsp)\n"
        "   mov $3, %ebx; xor %ebp, %ebp; mov %rdi, %r12\n"
        "1: call *%r12; dec %ebx; jnz 1b\n"
        "   mov 8(%rsp), %r12; add $40, %rsp; pop %rbp; pop %rbx; ret\n"
        ".size bare_pushes, . - bare_pushes\n"
        ".type bare_frame_pointer, @function\n"
        "bare_frame_pointer: push %rbp; mov %rsp, %rbp; and $-64, %rsp; sub $128, %rsp\n"
        "   call *%rdi; leave; ret\n"
        ".size bare_frame_pointer, . - bare_frame_pointer\n"
        ".type bare_no_return, @function\n"
        "bare_no_return: sub $24, %rsp; call *%rdi\n"
        ".size bare_no_return, . - bare_no_return\n"
        "   mov $1, %eax; mov $2, %eax; mov $3, %eax; mov $4, %eax; mov $5, %eax; ret\n");

static NAMED void leaf(void)
{
    KEEP_FRAME();
}

static NAMED void marked(void)
{
    MARK();
}

static NAMED void with_alloca(void (*callback)(void))
{
    char *volatile scratch = alloca(scratch_size);

    (void)scratch;
    callback();
    KEEP_FRAME();
}

static NAMED void realigned(void (*callback)(void))
{
    _Alignas(64) volatile char block[100];

    block[0] = 0;
    callback();
    block[1] = block[0];
}

static NAMED void through_assembly(void)
{
    bare_pushes(leaf);
    bare_frame_pointer(leaf);
    KEEP_FRAME();
}

static int compare(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static NAMED void calls(void)
{
    int numbers[] = {3, 1, 2};

    MARK();
    with_alloca(through_assembly);
    realigned(through_assembly);
    qsort(numbers, COUNT(numbers), sizeof *numbers, compare);
    CHECK(clock_ns(CLOCK_MONOTONIC) > 0);
    MARK();
}

static NAMED void on_signal(int number)
{
    (void)number;
    MARK();
}

static NAMED void signalled(void)
{
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
    MARK();
}

static NAMED void coroutine(void)
{
#ifdef __GLIBC__
    static ucontext_t outer, inner;
    static char stack[1 << 16];

    memset(stack, 0x55, sizeof stack);
    getcontext(&inner);
    inner.uc_stack = (stack_t){stack, 0, sizeof stack};
    inner.uc_link = &outer;
    makecontext(&inner, marked, 0);
    swapcontext(&outer, &inner);
#endif
}

static void *thread_body(void *unused)
{
    leaf();
    return unused;
}

static NAMED void threaded(void)
{
    MARK();

    pthread_t thread = start_thread(thread_body, NULL, 0);

    MARK();
    join_threads(&thread, 1);
}

static NAMED void vforked(void)
{
    MARK();
    if (vfork() == 0) /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
        _exit(0);
    MARK();
}

static NAMED void no_return(void)
{
    bare_no_return(marked);
    KEEP_FRAME();
}

static NAMED void recurse(int depth)
{
    if (depth)
        recurse(depth - 1);
    else
        MARK();
    KEEP_FRAME();
}

static NAMED void deep(void)
{
    recurse(1000);
    recurse(1100);
    KEEP_FRAME();
}

static NAMED void huge(void)
{
    volatile char block[100000];

    block[0] = 0;
    marked();
    marked();
    block[1] = block[0];
}

/* Leaves a whole frame of with_alloca, called from another place, in the space that it next takes.
 */
static NAMED void decoy(void)
{
    volatile char padding[500];

    padding[0] = 0;
    scratch_size = 16;
    with_alloca(leaf);
    scratch_size = 2000;
    padding[1] = padding[0];
}

static NAMED void stale(void)
{
    decoy();
    with_alloca(marked);
    decoy();
    realigned(marked);
    KEEP_FRAME();
}

static NAMED void pointer_decoy(void (*callback)(void))
{
    volatile char padding[500];

    padding[0] = 0;
    callback();
    padding[1] = padding[0];
}

/* One call leads first to the decoy and then to with_alloca, so that the stale frames join the
 * live ones without a seam. */
static NAMED void ambiguous(void)
{
    static void (*volatile steps[])(void (*)(void)) = {pointer_decoy, with_alloca};
    static volatile size_t i;

    for (; i < COUNT(steps); i++)
        steps[i](i ? marked : leaf);
}

static NAMED void nothing(void)
{
}

int main(int argc, char **argv)
{
    static const struct mode modes[] = {
        {"calls", calls},         {"signal", signalled}, {"coroutine", coroutine},
        {"thread", threaded},     {"vfork", vforked},    {"no_return", no_return},
        {"deep", deep},           {"huge", huge},        {"stale", stale},
        {"ambiguous", ambiguous}, {"nothing", nothing},
    };

    pick_mode(argc, argv, modes, COUNT(modes))->run();
    return 0;
}
