/* unwind: the time for a warm 15-frame stack, beside libgcc's backtrace() on the same stack, and
 * the costs that a short run or a short process pays once. Prints "NAME VALUE UNIT" lines. */
#include "base/clock.h"
#include "base/file.h"
#include "symbols/address_space.h"
#include "symbols/names.h"

#include <execinfo.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <ucontext.h>
#include <unistd.h>

enum { FRAMES = 15, OUTER_FRAMES = 5, BATCHES = 15, MAX_MAPS = 1 << 20 };

static struct module_set *modules;
static struct address_space *space;
static struct buffer maps;
static struct registers registers;
static struct stack_copy stack;
static struct unwound result;

static void unwind_once(void)
{
    unwind(address_space_rules(space), &registers, &stack, &result);
}

/* Its stack is a little deeper, so it is held to the same number of frames. */
static void backtrace_once(void)
{
    void *addresses[FRAMES];

    backtrace(addresses, FRAMES);
}

static void start_process(void)
{
    struct address_space *child = address_space_copy(space, getpid());
    struct address_space *image = address_space_new(modules);

    address_space_map_text(image, getpid(), buffer_text(&maps));
    address_space_free(image);
    address_space_free(child);
}

static void name_stack(void)
{
    static struct names names;
    uint64_t address;

    for (size_t i = 0; i < result.count; i++) {
        struct module *module = address_space_find(space, result.frames[i].position, &address);

        module_names(module, address, &names);
    }
}

/* The best batch, in nanoseconds a call. */
static double time_of(void (*action)(void), int batches, int repeats)
{
    int64_t best = INT64_MAX;

    while (batches-- > 0) {
        const int64_t start = clock_read(CLOCK_THREAD_CPUTIME_ID);

        for (int i = 0; i < repeats; i++)
            action();

        const int64_t spent = clock_read(CLOCK_THREAD_CPUTIME_ID) - start;

        best = MIN(best, spent);
    }
    return (double)best / repeats;
}

__attribute__((noinline)) static void measure(const char *stack_end)
{
    ucontext_t context;

    getcontext(&context);
    registers.value[REGISTER_PC] = (uint64_t)context.uc_mcontext.gregs[REG_RIP];
    registers.value[REGISTER_SP] = (uint64_t)context.uc_mcontext.gregs[REG_RSP];
    registers.value[REGISTER_FP] = (uint64_t)context.uc_mcontext.gregs[REG_RBP];
    registers.known = 1 << REGISTER_PC | 1 << REGISTER_SP | 1 << REGISTER_FP;
    stack.address = registers.value[REGISTER_SP];
    stack.bytes = (const uint8_t *)stack.address;
    stack.size = (uintptr_t)stack_end - stack.address;

    printf("unwind_cold %.0f ns\n", time_of(unwind_once, 1, 1));
    if (result.end != UNWIND_COMPLETE || result.count != FRAMES) {
        fprintf(stderr, "unwind: %zu frames instead of %d\n", result.count, FRAMES);
        exit(1);
    }

    const double own = time_of(unwind_once, BATCHES, 100000);
    const double peer = time_of(backtrace_once, BATCHES, 5000);

    printf("unwind_warm %.0f ns\nbacktrace %.0f ns\nratio %.3f x\n", own, peer, own / peer);
    printf("names_cold %.1f ms\n", time_of(name_stack, 1, 1) / MILLISECOND);
    printf("fork_and_exec %.0f ns\n", time_of(start_process, BATCHES, 200));
}

/* Each level saves every preserved register, which is the most work that a plain rule asks. */
__attribute__((noinline)) static void descend(int levels, const char *stack_end)
{
    if (levels > 1)
        descend(levels - 1, stack_end);
    else
        measure(stack_end);
    __asm__ volatile("" ::: "rbx", "r12", "r13", "r14", "r15", "memory");
}

int main(int argc, char **argv)
{
    (void)argc;
    modules = module_set_new();
    space = address_space_new(modules);
    if (!file_read("/proc/self/maps", MAX_MAPS, &maps, NULL))
        return 1;
    address_space_map_text(space, getpid(), buffer_text(&maps));
    descend(FRAMES - OUTER_FRAMES, (const char *)argv);
    return 0;
}
