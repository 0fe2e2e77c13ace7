/* named: stops at a breakpoint in `inner`, inlined in `middle`, under `outer` and main. Tests know
 * these line numbers. As a library (-DLIBRARY) it is loaded by `named PATH`, which then stops in
 * it; with -DSECOND_BUILD its functions have other names. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef SECOND_BUILD
#define outer second_outer
#endif

static volatile int sink;

__attribute__((always_inline)) static inline void inner(int value)
{
    __asm__ volatile(".byte 0xcd, 3; nop");
    sink = value;
}

/* Its constant argument makes gcc copy it as middle.constprop.0. */
__attribute__((noinline)) static void middle(int value, int step)
{
    inner(value + step);
    sink = step;
}

void outer(int value);

__attribute__((noinline)) void outer(int value)
{
    middle(value, 7);
    sink = value;
}

#ifndef LIBRARY
int main(int argc, char **argv)
{
    void *library = argc > 1 ? dlopen(argv[1], RTLD_NOW) : NULL;
    void (*call)(int) = library ? (void (*)(int))dlsym(library, "outer") : outer;

    call(argc);
    puts(getenv("HOME") ? "done" : "");
    return 0;
}
#endif
