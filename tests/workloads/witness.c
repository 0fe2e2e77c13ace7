/* witness MODE: burns 200 ms in work while it uses something that the agent also touches, and
 * prints what it observes. The output must be the same with and without a profiler. */
#define _GNU_SOURCE
#include "burn.h"

#include <alloca.h>
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <fenv.h>
#include <limits.h>
#include <link.h>
#include <linux/perf_event.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static volatile sig_atomic_t caught;

static NAMED void work(int64_t ns)
{
    burn(ns);
}

static void count_signal(int number)
{
    (void)number;
    caught++;
}

static sigset_t only_urgent(void)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGURG);
    return set;
}

static void change_urgent(int how)
{
    const sigset_t set = only_urgent();

    CHECK(sigprocmask(how, &set, NULL) == 0);
}

static void show_signal_state(void)
{
    struct sigaction action;
    sigset_t mask, pending;

    CHECK(sigprocmask(SIG_BLOCK, NULL, &mask) == 0 && sigpending(&pending) == 0);
    CHECK(sigaction(SIGURG, NULL, &action) == 0);
    dprintf(STDOUT_FILENO, "blocked %d, pending %d, ignored %d, default %d, caught %d\n",
            sigismember(&mask, SIGURG), sigismember(&pending, SIGURG), action.sa_handler == SIG_IGN,
            action.sa_handler == SIG_DFL, (int)caught);
}

static void mode_errno(void)
{
    feclearexcept(FE_ALL_EXCEPT);
    errno = EDOM;
    for (size_t size = 1; size < 20000; size++) {
        void *volatile block = malloc(size);

        free(block);
    }
    work(200 * MS);
    printf("errno %d, floating-point flags %d, %s\n", errno, fetestexcept(FE_ALL_EXCEPT),
           dlerror() ? "a loader error" : "no loader error");
}

static void mode_own_handler(void)
{
    signal(SIGURG, count_signal);
    work(100 * MS);
    raise(SIGURG);
    kill(getpid(), SIGURG);
    show_signal_state();
    change_urgent(SIG_BLOCK);
    raise(SIGURG);
    show_signal_state();
    change_urgent(SIG_UNBLOCK);
    show_signal_state();
    work(100 * MS);
    show_signal_state();
}

static void mode_own_sigwait(void)
{
    const sigset_t set = only_urgent();
    struct signalfd_siginfo received;
    siginfo_t info;

    change_urgent(SIG_BLOCK);
    work(200 * MS);
    sigqueue(getpid(), SIGURG, (union sigval){42});
    CHECK(sigwaitinfo(&set, &info) == SIGURG);
    kill(getpid(), SIGURG);
    CHECK(read(signalfd(-1, &set, 0), &received, sizeof received) == sizeof received);
    printf("value %d, then code %d\n", info.si_value.sival_int, received.ssi_code);
}

static void mode_inheritance(void)
{
    char *const show[] = {"witness", "show", NULL};
    pid_t child;

    signal(SIGURG, SIG_IGN);
    change_urgent(SIG_BLOCK);
    work(100 * MS);
    CHECK(posix_spawn(&child, "/proc/self/exe", NULL, NULL, show, environ) == 0 &&
          wait(NULL) == child);
    if (vfork() == 0) { // NOLINT(clang-analyzer-security.insecureAPI.vfork)
        /* NOLINTNEXTLINE(clang-analyzer-unix.Vfork): as CPython does. */
        signal(SIGURG, SIG_DFL);
        change_urgent(SIG_UNBLOCK);
        execv("/proc/self/exe", show);
        _exit(1);
    }
    wait(NULL);
    show_signal_state();
    work(100 * MS);
    execve("/proc/self/exe", show, (char *[]){NULL});
}

static void work_in_handler(int number)
{
    (void)number;
    work(20 * MS);
}

/* The alternate stack has room for one signal frame, above a canary. */
static void mode_alternate_stack(void)
{
    static char memory[1 << 16];
    const size_t size = (size_t)sysconf(_SC_MINSIGSTKSZ) + 1500;
    struct sigaction action = {.sa_handler = work_in_handler, .sa_flags = SA_ONSTACK};
    size_t touched = 0;
    stack_t stack;

    work(90 * MS);
    CHECK(sigaltstack(&(stack_t){memory + sizeof memory - size, 0, size}, &stack) == 0);
    printf("disabled at first %d\n", stack.ss_flags == SS_DISABLE);
    CHECK(sigaction(SIGUSR1, &action, NULL) == 0 && raise(SIGUSR1) == 0);
    work(90 * MS);
    CHECK(sigaction(SIGUSR1, NULL, &action) == 0 && sigaltstack(NULL, &stack) == 0);
    for (size_t i = 0; i < sizeof memory - size; i++)
        touched += memory[i] != 0;
    printf("own stack %d, mask %d, overrun %zu\n", stack.ss_size == size,
           sigismember(&action.sa_mask, SIGURG), touched);
}

static void *work_on_full_stack(void *unused)
{
    pthread_attr_t attributes;
    char *bottom;
    size_t size;

    CHECK(pthread_getattr_np(pthread_self(), &attributes) == 0);
    CHECK(pthread_attr_getstack(&attributes, (void **)&bottom, &size) == 0);
    work(MS); /* The loader needs room to bind the first call. */

    char *volatile filler = alloca((size_t)((char *)__builtin_frame_address(0) - bottom) - 1024);

    (void)filler;
    work(200 * MS);
    KEEP_FRAME();
    return unused;
}

static void mode_full_stack(void)
{
    const pthread_t thread = start_thread(work_on_full_stack, NULL, PTHREAD_STACK_MIN);

    join_threads(&thread, 1);
    puts("survived");
}

/* As PAPI does it: a counter on the thread itself, whose overflows come as signals. */
static void mode_own_counter(void)
{
    struct perf_event_attr attributes = {.type = PERF_TYPE_SOFTWARE,
                                         .size = sizeof attributes,
                                         .config = PERF_COUNT_SW_PAGE_FAULTS,
                                         .sample_period = 1000,
                                         .exclude_kernel = 1};
    enum { PAGES = 4500, PAGE = 4096 };
    char *pages =
        mmap(NULL, PAGES * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const int counter = (int)syscall(SYS_perf_event_open, &attributes, 0, -1, -1, 0);
    uint64_t faults = 0;

    signal(SIGIO, count_signal);
    fcntl(counter, F_SETOWN, getpid());
    fcntl(counter, F_SETFL, O_ASYNC);
    madvise(pages, PAGES * PAGE, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < PAGES; i++)
        ((volatile char *)pages)[i * PAGE] = 1;
    work(200 * MS);
    printf("read %d, ", read(counter, &faults, sizeof faults) == sizeof faults);
    printf("%d thousand faults, %d overflows\n", (int)(faults / 1000), (int)caught);
}

static sigjmp_buf landing;

static void block_everything(int number)
{
    sigset_t all;

    (void)number;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
}

/* The mask comes back by a jump, by a handler's return, and for the length of a wait. */
static void mode_restored_masks(void)
{
    sigset_t none;

    signal(SIGURG, count_signal);
    if (!sigsetjmp(landing, 1)) {
        block_everything(0);
        siglongjmp(landing, 1);
    }
    raise(SIGURG);
    show_signal_state();
    signal(SIGUSR1, block_everything);
    raise(SIGUSR1);
    show_signal_state();
    work(200 * MS);
    change_urgent(SIG_BLOCK);
    sigemptyset(&none);
    if (fork() == 0)
        _exit(usleep(50000) || kill(getppid(), SIGURG));
    sigsuspend(&none);
    show_signal_state();
}

static void wait_in_handler(int number)
{
    sigset_t none;

    (void)number;
    sigemptyset(&none);
    work(20 * MS);
    dprintf(STDOUT_FILENO, "wait gave %d\n",
            pselect(0, NULL, NULL, NULL, &(struct timespec){0, MS}, &none));
}

static void mode_masked_handler(void)
{
    struct sigaction action = {.sa_handler = wait_in_handler};

    sigfillset(&action.sa_mask);
    CHECK(sigaction(SIGUSR1, &action, NULL) == 0 && raise(SIGUSR1) == 0);
    work(180 * MS);
}

static void *spawn_with_many_variables(void *unused)
{
    static char *variables[3000];
    pid_t child;

    for (size_t i = 0; i + 1 < COUNT(variables); i++)
        variables[i] = "A=1";
    CHECK(posix_spawn(&child, "/proc/self/exe", NULL, NULL, (char *[]){"witness", "show", NULL},
                      variables) == 0);
    CHECK(wait(NULL) == child);
    return unused;
}

static void mode_small_spawn(void)
{
    const pthread_t thread = start_thread(spawn_with_many_variables, NULL, PTHREAD_STACK_MIN);

    join_threads(&thread, 1);
    work(200 * MS);
}

static void mode_auxiliary_vector(void)
{
    char **end = environ;

    while (*end)
        end++;
    for (const ElfW(auxv_t) *entry = (const void *)(end + 1); entry->a_type != AT_NULL; entry++)
        if (entry->a_type == AT_PAGESZ)
            printf("pages of %d\n", (int)entry->a_un.a_val);
}

static int count_entries(const char *folder)
{
    DIR *listing = opendir(folder);
    int count = 0;

    CHECK(listing != NULL);
    while (readdir(listing))
        count++;
    closedir(listing);
    return count;
}

static void mode_belongings(void)
{
    const int resources[] = {RLIMIT_NOFILE, RLIMIT_FSIZE, RLIMIT_MEMLOCK};
    struct rlimit limit;

    work(200 * MS);
    printf("%d descriptors, %d threads, children %d\n", count_entries("/proc/self/fd"),
           count_entries("/proc/self/task"), waitpid(-1, NULL, WNOHANG | __WALL));
    for (size_t i = 0; i < COUNT(resources); i++)
        if (getrlimit(resources[i], &limit) == 0)
            printf("limit %lld\n", (long long)limit.rlim_cur);
}

static const struct mode modes[] = {
    {"errno", mode_errno},
    {"own_handler", mode_own_handler},
    {"own_sigwait", mode_own_sigwait},
    {"inheritance", mode_inheritance},
    {"alternate_stack", mode_alternate_stack},
    {"full_stack", mode_full_stack},
    {"own_counter", mode_own_counter},
    {"belongings", mode_belongings},
    {"restored_masks", mode_restored_masks},
    {"auxiliary_vector", mode_auxiliary_vector},
    {"masked_handler", mode_masked_handler},
    {"small_spawn", mode_small_spawn},
    {"show", show_signal_state},
};

int main(int argc, char **argv)
{
    pick_mode(argc, argv, modes, COUNT(modes))->run();
    return 0;
}
