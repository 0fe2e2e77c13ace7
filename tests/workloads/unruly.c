/* unruly MODE: process trees and misbehaviour whose right profile is known. Unless a mode says
 * otherwise, 300 ms are burnt in work, and it prints "ok". */
#define _GNU_SOURCE
#include "burn.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <grp.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <threads.h>

static char **arguments;

static NAMED void work(int64_t ns)
{
    burn(ns);
}

static NAMED void other_work(int64_t ns)
{
    burn(ns);
}

static void allocate_for_ever(void)
{
    for (;;) {
        void *volatile block = malloc(100);

        free(block);
    }
}

static void wait_for_success(pid_t child)
{
    int status;

    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

static void mode_work(void)
{
    hold_memory();
    work(300 * MS);
}

/* Writes noise, zeros and ones all over the memory that it shares with the recorder. */
static void mode_scribble(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    uint64_t *start = NULL, *end = NULL, noise = strtoull(arguments[2], NULL, 10);
    char line[512];

    CHECK(maps != NULL);
    while (fgets(line, sizeof line, maps))
        if (strstr(line, "memfd:vigil"))
            CHECK(sscanf(line, "%p-%p", (void **)&start, (void **)&end) == 2);
    CHECK(start != NULL);
    for (int round = 0; round < 30; round++) {
        const size_t words = (size_t)(end - start), first = round < 20 ? 16 : 0;

        for (size_t i = 0; i < words / 8; i++) {
            noise = noise * 6364136223846793005U + 1442695040888963407U;
            start[first + (noise >> 33) % (words - first)] = round % 3 == 0   ? noise
                                                             : round % 3 == 1 ? noise >> 58
                                                                              : UINT64_MAX;
        }
        for (int i = 0; i < 1000; i++) {
            void *volatile block = malloc(5000);

            free(block);
        }
        work(10 * MS);
    }
}

/* Children are killed in the middle of their messages; the parent's come after. */
static void mode_killed_writers(void)
{
    for (int i = 0; i < 40; i++) {
        const pid_t child = fork();

        if (child == 0)
            allocate_for_ever();
        usleep(2000);
        CHECK(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
    }
    mode_work();
}

/* Two children share the work, and are made behind libc's back. */
static void mode_raw_fork(void)
{
    for (int i = 0; i < 2; i++) {
        const pid_t child = (pid_t)syscall(SYS_fork);

        if (child == 0) {
            hold_memory();
            work(150 * MS);
            syscall(SYS_exit_group, 0);
        }
        wait_for_success(child);
    }
}

static void exec_work(void)
{
    execl(arguments[0], arguments[0], "work", (char *)NULL);
    fail("exec: %s", strerror(errno));
}

static void mode_drop_privileges(void)
{
    CHECK(setgroups(0, NULL) == 0 && setgid(65534) == 0 && setuid(65534) == 0);
    CHECK(system("true") == 0);
    exec_work();
}

static void mode_pid_namespace(void)
{
    CHECK(unshare(CLONE_NEWUSER | CLONE_NEWPID) == 0);

    const pid_t child = fork();

    if (child == 0)
        exec_work();
    wait_for_success(child);
    _exit(0);
}

/* 3,000 children do 1.5 s of work, whose estimate has a standard error of 4%. Their lengths vary,
 * since equal ones fall in step with the kernel's tick. The second half makes up for the first. */
static void mode_short_children(void)
{
    enum { HALF = 1500 };

    for (int i = 0; i < 2 * HALF; i++) {
        if (i % HALF == 0)
            srand48(1);

        const int64_t offset = (int64_t)((drand48() - 0.5) * 0.9 * MS);
        const pid_t child = fork();

        if (child == 0) {
            clock_ns(CLOCK_THREAD_CPUTIME_ID); /* Its first call faults, outside what is burnt. */
            work(MS / 2 + (i < HALF ? offset : -offset));
            _exit(0);
        }
        wait_for_success(child);
    }
}

/* The kernel reaps these by itself, and leaves them out of the parent's account. */
static void mode_unwaited_children(void)
{
    signal(SIGCHLD, SIG_IGN);
    for (int i = 0; i < 3; i++)
        if (fork() == 0) {
            work(100 * MS);
            exit(0);
        }
    CHECK(wait(NULL) < 0);
    _exit(0);
}

static void *work_a_little(void *unused)
{
    work(20 * MS);
    return unused;
}

/* 50 threads at once burn 1 s in all. */
static void mode_crowd(void)
{
    pthread_t threads[50];

    for (size_t i = 0; i < COUNT(threads); i++)
        threads[i] = start_thread(work_a_little, NULL, 0);
    join_threads(threads, COUNT(threads));
}

/* For 1.5 s, the first quarter of every 1/2,000 s goes to work and the rest to other_work. */
static void mode_rhythm(void)
{
    const int64_t period = 1000 * MS / 2000, start = clock_ns(CLOCK_THREAD_CPUTIME_ID);

    for (int64_t beat = start; beat < start + 1500 * MS; beat += period) {
        work(beat + period / 4 - clock_ns(CLOCK_THREAD_CPUTIME_ID));
        other_work(beat + period - clock_ns(CLOCK_THREAD_CPUTIME_ID));
    }
}

/* Loads each library named after the mode in turn, mostly at the same address, and calls its
 * `spin`. */
static void mode_plugins(void)
{
    for (int round = 0; round < 60; round++)
        for (char **name = arguments + 2; *name; name++) {
            void *library = dlopen(*name, RTLD_NOW);

            if (!library)
                fail("%s", dlerror());
            ((void (*)(void))dlsym(library, "spin"))();
            dlclose(library);
        }
}

static void mode_large_fork(void)
{
    const size_t size = 512 << 20;
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    CHECK(memory != MAP_FAILED && madvise(memory, size, MADV_NOHUGEPAGE) == 0);
    memset(memory, 1, size);
    for (int i = 0; i < 10; i++) {
        const pid_t child = fork();

        if (child == 0)
            _exit(0);
        wait_for_success(child);
    }
    mode_work();
}

/* Three programs in turn get the same pid, and end without a word. It needs root. */
static void mode_reused_pid(void)
{
    pid_t pid = 0;

    for (int i = 0; i < 3; i++) {
        struct clone_args how = {
            .exit_signal = SIGCHLD, .set_tid = pid ? (uintptr_t)&pid : 0, .set_tid_size = pid != 0};
        const pid_t child = (pid_t)syscall(SYS_clone3, &how, sizeof how);

        if (child == 0)
            execl(arguments[0], arguments[0], "third", (char *)NULL);
        wait_for_success(pid = child);
    }
}

static void mode_third(void)
{
    hold_memory();
    work(100 * MS);
    syscall(SYS_exit_group, 0);
}

static int work_under_loader_lock(struct dl_phdr_info *module, size_t size, void *unused)
{
    void *volatile block = malloc(size * 1000);

    (void)module;
    (void)unused;
    work(MS / 4);
    free(block);
    return 1;
}

static void *take_libc_locks(void *unused)
{
    pthread_attr_t attributes;
    void *frames[16];

    for (int i = 0; i < 400; i++) {
        dl_iterate_phdr(work_under_loader_lock, NULL);
        CHECK(pthread_getattr_np(pthread_self(), &attributes) == 0);
        pthread_attr_destroy(&attributes);
        CHECK(backtrace(frames, COUNT(frames)) > 0); /* The same unwinder as a C++ throw. */
        if (i % 20 == 0) {
            const pid_t child = fork();

            if (child == 0)
                _exit(malloc(1 << 20) == NULL);
            wait_for_success(child);
        }
    }
    return unused;
}

static void mode_libc_locks(void)
{
    const pthread_t threads[] = {start_thread(take_libc_locks, NULL, 0),
                                 start_thread(take_libc_locks, NULL, 0)};

    take_libc_locks(NULL);
    join_threads(threads, COUNT(threads));
}

/* Kills itself for any system call beyond the few that every sandbox allows. */
static void mode_strict_sandbox(void)
{
    const int allowed[] = {SYS_write,        SYS_newfstatat, SYS_fstat,     SYS_brk,
                           SYS_mmap,         SYS_munmap,     SYS_getrandom, SYS_clock_gettime,
                           SYS_getpid,       SYS_futex,      SYS_nanosleep, SYS_rt_sigprocmask,
                           SYS_rt_sigreturn, SYS_exit_group, SYS_ioctl};
    struct sock_filter rules[2 * COUNT(allowed) + 2] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0)},
                                                  *rule = rules + 1;

    for (size_t i = 0; i < COUNT(allowed); i++) {
        *rule++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, allowed[i], 0, 1);
        *rule++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    }
    *rule = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS);
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(rules), rules}) ==
          0);
    mode_work();
}

static NAMED void allocate_flat_out(void)
{
    for (const int64_t end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + 500 * MS;
         clock_ns(CLOCK_THREAD_CPUTIME_ID) < end;)
        for (int i = 0; i < 10000; i++) {
            void *volatile block = malloc(100);

            free(block);
        }
}

static int work_and_answer(void *unused)
{
    (void)unused;
    mode_work();
    return 42;
}

static void mode_c11_thread(void)
{
    thrd_t thread;
    int answer;

    CHECK(thrd_create(&thread, work_and_answer, NULL) == thrd_success);
    CHECK(thrd_join(thread, &answer) == thrd_success && answer == 42);
}

static NAMED void one_long_call(void)
{
    const size_t size = 1 << 30;

    CHECK(mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1,
               0) != MAP_FAILED);
}

/* Also prints the CPU time of one long system call. */
static void mode_long_call(void)
{
    work(150 * MS);

    const int64_t before = clock_ns(CLOCK_THREAD_CPUTIME_ID);

    one_long_call();
    printf("%lld ", (long long)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - before));
    work(150 * MS);
}

static void *leave_last(void *unused)
{
    const size_t size = 256 << 20;
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    CHECK(memory != MAP_FAILED && madvise(memory, size, MADV_NOHUGEPAGE) == 0);
    memset(memory, 1, size);
    work(150 * MS);
    return unused;
}

/* In six children, a second thread is left to do the slow part of the exit. */
static void mode_slow_exits(void)
{
    for (int i = 0; i < 6; i++) {
        const pid_t child = fork();

        if (child == 0) {
            start_thread(leave_last, NULL, 0);
            pthread_exit(NULL);
        }
        wait_for_success(child);
    }
}

static void *exec_from_thread(void *unused)
{
    other_work(100 * MS);
    exec_work();
    return unused;
}

static void mode_thread_exec(void)
{
    start_thread(exec_from_thread, NULL, 0);
    pause();
}

static void *work_for_ever(void *unused)
{
    for (;;) {
        void *volatile block = malloc(1 << 20);

        work(MS);
        free(block);
    }
    return unused;
}

/* Prints its pid, and works on a second thread until standard input closes. */
static void mode_serve(void)
{
    char byte;

    start_thread(work_for_ever, NULL, 0);
    dprintf(STDOUT_FILENO, "%d\n", getpid());
    CHECK(read(STDIN_FILENO, &byte, 1) == 0);
}

static const struct mode modes[] = {
    {"work", mode_work},
    {"scribble", mode_scribble},
    {"killed_writers", mode_killed_writers},
    {"raw_fork", mode_raw_fork},
    {"drop_privileges", mode_drop_privileges},
    {"pid_namespace", mode_pid_namespace},
    {"short_children", mode_short_children},
    {"unwaited_children", mode_unwaited_children},
    {"crowd", mode_crowd},
    {"rhythm", mode_rhythm},
    {"plugins", mode_plugins},
    {"large_fork", mode_large_fork},
    {"reused_pid", mode_reused_pid},
    {"third", mode_third},
    {"libc_locks", mode_libc_locks},
    {"strict_sandbox", mode_strict_sandbox},
    {"flat_out", allocate_flat_out},
    {"c11_thread", mode_c11_thread},
    {"long_call", mode_long_call},
    {"slow_exits", mode_slow_exits},
    {"thread_exec", mode_thread_exec},
    {"serve", mode_serve},
};

int main(int argc, char **argv)
{
    arguments = argv;
    pick_mode(argc, argv, modes, COUNT(modes))->run();
    puts("ok");
    return 0;
}
