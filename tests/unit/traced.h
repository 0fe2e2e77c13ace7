/* For the tests of src/unwind and src/symbols: builds workloads, holds one under ptrace, and
 * unwinds and names it. Each test has a scratch folder, $T in commands. */
#ifndef VIGIL_TESTS_TRACED_H
#define VIGIL_TESTS_TRACED_H

#include "base/alloc.h"
#include "base/file.h"
#include "symbols/address_space.h"
#include "symbols/names.h"

#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

static struct {
    char folder[64];
    struct module_set *modules;
    struct address_space *space;
    pid_t pid;
    struct registers registers;
    uint8_t bytes[1 << 16];
    struct stack_copy stack;
    struct unwound unwound;
    struct names names;
    struct buffer text;
} t;

__attribute__((format(printf, 1, 2))) static inline void shell(const char *format, ...)
{
    char command[2048];
    va_list args;

    va_start(args, format);
    vsnprintf(command, sizeof command, format, args);
    va_end(args);
    if (system(command) != 0)
        fail_msg("failed: %s", command);
}

static inline void end_program(void)
{
    if (t.pid) {
        kill(t.pid, SIGKILL);
        while (waitpid(-t.pid, NULL, __WALL) > 0)
            continue;
    }
    t.pid = 0;
}

static inline void forget_modules(void)
{
    address_space_free(t.space);
    module_set_free(t.modules);
    t.modules = module_set_new();
    t.space = address_space_new(t.modules);
}

static inline int set_up(void **state)
{
    (void)state;
    snprintf(t.folder, sizeof t.folder, "/tmp/vigil-unit-XXXXXX");
    if (!mkdtemp(t.folder))
        return -1;
    setenv("T", t.folder, 1);
    setenv("W", "tests/workloads", 1);
    unsetenv("DEBUGINFOD_URLS");
    unsetenv("VIGIL_DEBUG_DIRS");
    forget_modules();
    return 0;
}

static inline int tear_down(void **state)
{
    (void)state;
    end_program();
    return system("rm -rf \"$T\"");
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

static inline void map_program(void)
{
    char *path = xasprintf("/proc/%d/maps", t.pid);

    assert_true(file_read(path, 1 << 24, &t.text, NULL));
    address_space_map_text(t.space, t.pid, buffer_text(&t.text));
    free(path);
}

/* Lets a thread go on, and returns the signal that next stops it, or 0 if it has ended. */
static inline int resume(pid_t thread, enum __ptrace_request how, int signal)
{
    int status = 0;

    ptrace(how, thread, NULL, (void *)(intptr_t)signal);
    return waitpid(thread, &status, __WALL) == thread && WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
}

/* Leaves the command stopped at its first instruction. */
static inline void start_program(const char *command)
{
    char *line = xasprintf("exec %s", command);

    end_program();
    if ((t.pid = fork()) == 0) {
        setpgid(0, 0);
        ptrace(PTRACE_TRACEME, 0, NULL, NULL);
        execl("/bin/sh", "sh", "-c", line, NULL);
        _exit(127);
    }
    free(line);
    assert_int_equal(waitpid(t.pid, NULL, 0), t.pid);
    ptrace(PTRACE_SETOPTIONS, t.pid, NULL, (void *)(PTRACE_O_EXITKILL | PTRACE_O_TRACESYSGOOD));
    assert_int_equal(resume(t.pid, PTRACE_CONT, 0), SIGTRAP);
    address_space_free(t.space);
    t.space = address_space_new(t.modules);
}

/* Workloads mark a place with a breakpoint instruction. */
static inline void run_to_mark(void)
{
    int signal = 0;

    while ((signal = resume(t.pid, PTRACE_CONT, signal)) != SIGTRAP)
        assert_int_not_equal(signal, 0);
}

/* Like perf's, the copy starts at the SP. */
static inline void take_sample(pid_t thread)
{
    struct user_regs_struct r;

    assert_int_equal(ptrace(PTRACE_GETREGS, thread, NULL, &r), 0);
    t.registers = (struct registers){{r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8,
                                      r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rip},
                                     (1U << REGISTER_COUNT) - 1};

    const struct iovec local = {t.bytes, sizeof t.bytes}, remote = {(void *)r.rsp, sizeof t.bytes};
    const ssize_t size = process_vm_readv(thread, &local, 1, &remote, 1, 0);

    t.stack = (struct stack_copy){r.rsp, t.bytes, size > 0 ? (size_t)size : 0};
}

static inline enum unwind_end unwind_sample(void)
{
    unwind(address_space_rules(t.space), &t.registers, &t.stack, &t.unwound);
    if (t.unwound.end == UNWIND_UNMAPPED) {
        map_program();
        unwind(address_space_rules(t.space), &t.registers, &t.stack, &t.unwound);
    }
    return t.unwound.end;
}

static inline void sample_at_mark(const char *command)
{
    start_program(command);
    run_to_mark();
    take_sample(t.pid);
    unwind_sample();
}

static inline const struct names *names_at(uint64_t address)
{
    uint64_t elf_address = 0;
    struct module *module = address_space_find(t.space, address, &elf_address);

    assert_non_null(module);
    module_names(module, elf_address, &t.names);
    return &t.names;
}

/* As "leaf < caller < ...", inlined functions included. */
static inline const char *stack_text(void)
{
    t.text.size = 0;
    for (size_t i = 0; i < t.unwound.count; i++) {
        const struct names *names = names_at(t.unwound.frames[i].position);

        for (size_t n = 0; n < names->count; n++)
            buffer_printf(&t.text, "%s%s", t.text.size ? " < " : "", names->frames[n].function);
    }
    return buffer_text(&t.text);
}

static inline void assert_contains(const char *text, const char *part)
{
    if (!text || !strstr(text, part))
        fail_msg("\"%s\" is not in \"%s\"", part, text ? text : "(null)");
}

static inline void assert_complete_with(const char *part)
{
    if (t.unwound.end != UNWIND_COMPLETE)
        fail_msg("ended by %d: %s", t.unwound.end, stack_text());
    assert_contains(stack_text(), part);
}

#endif
