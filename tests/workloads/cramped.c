/* cramped MODE: programs that leave an agent little to work with. Each prints "ok". */
#define _GNU_SOURCE
#include "burn.h"

#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static char **arguments;

static NAMED void work(int64_t ns)
{
    burn(ns);
}

static void *idle(void *unused)
{
    pause();
    return unused;
}

static int live_without_storage(void *execs)
{
    static char *const command[] = {"/bin/true", NULL};
    static sigset_t set;
    static struct sigaction action;

    sigprocmask(SIG_BLOCK, &set, &set);
    sigaction(SIGURG, NULL, &action);
    munmap(mmap(NULL, 1 << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1 << 20);
    if (execs)
        execve(*command, command, command + 1);
    _exit(0);
}

/* As Chromium's sandbox does. Link it with -z now, since the loader needs the storage too. */
static void mode_blank_storage(void)
{
    static _Alignas(64) char stack[1 << 16], storage[1 << 14];
    const int flags = CLONE_VM | CLONE_VFORK | CLONE_SETTLS | SIGCHLD;
    int status;

    for (uintptr_t execs = 0; execs < 2; execs++) {
        CHECK(clone(live_without_storage, stack + sizeof stack, flags, (void *)execs, NULL,
                    storage + sizeof storage / 2, NULL) > 0);
        CHECK(wait(&status) > 0 && status == 0);
    }
}

static void mode_many_threads(void)
{
    for (int i = 0; i < 2000; i++) {
        start_thread(idle, NULL, 1 << 16);
        if (i % 100 == 0)
            usleep(1000);
    }
}

static long locked_kib(void)
{
    FILE *status = fopen("/proc/self/status", "r");
    char line[256];

    while (fgets(line, sizeof line, status))
        if (strncmp(line, "VmLck:", 6) == 0)
            return strtol(line + 6, NULL, 10);
    return 0;
}

/* It locks about 6 MiB in all. */
static void mode_lock_memory(void)
{
    for (int i = 0; i < 8; i++)
        start_thread(idle, NULL, 1 << 17);
    CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    for (int i = 0; i < 8; i++)
        start_thread(idle, NULL, 1 << 17);

    void *volatile block = malloc(1 << 20);

    CHECK(block && locked_kib() > 5000);
    work(100 * MS);
}

static volatile int urgent_count;
static sigjmp_buf escape;

static void count_urgent(int number)
{
    urgent_count += number == SIGURG;
}

static void be_signalled_from_outside(int number)
{
    const pid_t self = getpid();
    const int before = urgent_count;

    work(15 * MS);
    if (fork() == 0)
        _exit((int)syscall(SYS_tgkill, self, self, SIGURG));
    wait(NULL);
    CHECK(urgent_count == before);
    if (number == SIGUSR2)
        siglongjmp(escape, 1);
}

/* With an argument, the handlers run on an alternate stack of that size. */
static void mode_masked_handler(void)
{
    static char stack[1 << 16];
    struct sigaction action = {.sa_handler = be_signalled_from_outside}, old;

    if (arguments[2]) {
        CHECK(sigaltstack(&(stack_t){stack, 0, strtoul(arguments[2], NULL, 10)}, NULL) == 0);
        action.sa_flags = SA_ONSTACK;
    }
    sigfillset(&action.sa_mask);
    CHECK(signal(SIGURG, count_urgent) == SIG_DFL);
    CHECK(sigaction(SIGUSR1, &action, NULL) == 0 && sigaction(SIGUSR2, &action, NULL) == 0);
    for (volatile int i = 0; i < 20; i++) {
        if (sigsetjmp(escape, 1) == 0)
            CHECK(raise(i % 4 == 3 ? SIGUSR2 : SIGUSR1) == 0);
        CHECK(urgent_count == i + 1);
    }
    CHECK(sigaction(SIGUSR1, NULL, &old) == 0 && old.sa_handler == be_signalled_from_outside &&
          !(old.sa_flags & SA_SIGINFO) && signal(SIGUSR2, SIG_DFL) == be_signalled_from_outside);
}

static void signal_self_unseen(int number)
{
    syscall(SYS_tgkill, getpid(), getpid(), number == SIGUSR1 ? SIGURG : 0);
}

/* So often that ticks fall between the kernel's entry into the handler and the agent's. */
static void mode_brief_masked_handlers(void)
{
    static char stack[1 << 14];
    struct sigaction action = {.sa_handler = signal_self_unseen, .sa_flags = SA_ONSTACK};
    const int64_t end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + 300 * MS;

    sigfillset(&action.sa_mask);
    CHECK(sigaltstack(&(stack_t){stack, 0, sizeof stack}, NULL) == 0);
    CHECK(signal(SIGURG, count_urgent) == SIG_DFL && sigaction(SIGUSR1, &action, NULL) == 0);
    for (int sent = 1; clock_ns(CLOCK_THREAD_CPUTIME_ID) < end; sent++)
        CHECK(raise(SIGUSR1) == 0 && urgent_count == sent);
}

static void work_briefly(int number)
{
    work(number * MS / SIGUSR1);
}

/* 300 ms in a handler whose stack has no room for a sample. */
static void mode_small_handler_stack(void)
{
    static char stack[1 << 14];

    CHECK(sigaltstack(&(stack_t){stack, 0, sizeof stack}, NULL) == 0);
    CHECK(sigaction(SIGUSR1,
                    &(struct sigaction){.sa_handler = work_briefly, .sa_flags = SA_ONSTACK},
                    NULL) == 0);
    for (int i = 0; i < 300; i++)
        CHECK(raise(SIGUSR1) == 0);
}

/* Runs the rest of its arguments behind the back of any wrapper but that of `syscall`. */
static void mode_raw_exec(void)
{
    syscall(SYS_execve, arguments[2], arguments + 2, environ);
    fail("exec: %s", strerror(errno));
}

/* 1,000 blocks of 100 bytes by each way. */
static NAMED void mode_allocate(void)
{
    static void *volatile kept;

    for (int i = 0; i < 1000; i++) {
        void *aligned;

        kept = calloc(4, 25);
        kept = realloc(NULL, 100);
        kept = malloc(100);
        CHECK(posix_memalign(&aligned, 64, 100) == 0 && kept);
    }
    work(200 * MS);
}

static const struct mode modes[] = {
    {"blank_storage", mode_blank_storage},
    {"many_threads", mode_many_threads},
    {"lock_memory", mode_lock_memory},
    {"masked_handler", mode_masked_handler},
    {"brief_masked_handlers", mode_brief_masked_handlers},
    {"small_handler_stack", mode_small_handler_stack},
    {"raw_exec", mode_raw_exec},
    {"allocate", mode_allocate},
};

#ifdef OWN_ASAN_OPTIONS
const char *__asan_default_options(void);

const char *__asan_default_options(void)
{
    return "detect_leaks=0";
}
#endif

int main(int argc, char **argv)
{
    arguments = argv;
    pick_mode(argc, argv, modes, COUNT(modes))->run();
    puts("ok");
    return 0;
}
