/* sandboxed MODE [ARGUMENT...]: programs that put themselves under seccomp. Each prints "ok". */
#define _GNU_SOURCE
#include "burn.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define KILL SECCOMP_RET_KILL_PROCESS
#define ALLOW SECCOMP_RET_ALLOW

static char **arguments;
static struct sock_filter rules[1024] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0)};
static unsigned short rule_count = 1;

/* The first rule for a call wins. */
static void add_rule(int call, uint32_t action)
{
    rules[rule_count++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1);
    rules[rule_count++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, action);
}

static void add_rules(const int *calls, size_t count, uint32_t action)
{
    for (size_t i = 0; i < count; i++)
        add_rule(calls[i], action);
}

static long try_filter(uint32_t otherwise)
{
    rules[rule_count++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, otherwise);

    const struct sock_fprog filter = {rule_count, rules};

    rule_count = 1;
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter);
}

static void enter(uint32_t otherwise)
{
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && try_filter(otherwise) == 0);
}

/* With no system call but malloc's. */
static NAMED void spin_and_allocate(void)
{
    for (int i = 0; i < 300; i++) {
        void *volatile block = malloc(50000);

        for (volatile int spins = 0; spins < 30000; spins++)
            continue;
        free(block);
    }
}

static NAMED void work(void)
{
    hold_memory();
    burn(300 * MS);
}

static void *keep_busy(void *unused)
{
    for (;;)
        spin_and_allocate();
    return unused;
}

static void *be_brief(void *unused)
{
    spin_and_allocate();
    return unused;
}

/* Every call that it does not need itself is allowed, fails, traps or kills, as the seed has it. An
 * odd seed has threads and a child too. */
static void mode_random(void)
{
    static const int own[] = {SYS_write, SYS_brk, SYS_getrandom, SYS_exit_group};
    static const int of_threads[] = {
        SYS_mmap,  SYS_munmap, SYS_mprotect, SYS_madvise, SYS_clone,           SYS_clone3,
        SYS_futex, SYS_exit,   SYS_rseq,     SYS_wait4,   SYS_set_robust_list, SYS_rt_sigprocmask};
    static const uint32_t refusals[] = {KILL, SECCOMP_RET_TRAP, SECCOMP_RET_ERRNO | EPERM,
                                        SECCOMP_RET_ERRNO | EINVAL};
    unsigned seed = (unsigned)strtoul(arguments[2], NULL, 10);
    const int has_threads = seed % 2, one_in = 2 + (int)(seed / 2 % 6);

    if (has_threads) {
        start_thread(keep_busy, NULL, 0);
        add_rules(of_threads, COUNT(of_threads), ALLOW);
    }
    add_rules(own, COUNT(own), ALLOW);
    for (int call = 0; call < 340; call++)
        if (rand_r(&seed) % one_in == 0)
            add_rule(call, refusals[rand_r(&seed) % COUNT(refusals)]);
    spin_and_allocate();
    enter(ALLOW);
    spin_and_allocate();
    if (has_threads) {
        const pthread_t thread = start_thread(be_brief, NULL, 0);
        const pid_t child = fork();
        int status;

        if (child == 0)
            _exit(be_brief(NULL) != NULL);
        join_threads(&thread, 1);
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
}

static void mode_bare(void)
{
    static const int own[] = {SYS_write, SYS_brk, SYS_getrandom, SYS_exit_group};

    add_rules(own, COUNT(own), ALLOW);
    enter(KILL);
    for (int i = 0; i < 10; i++)
        spin_and_allocate();
}

static void mode_strict(void)
{
    spin_and_allocate();
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
    for (volatile int spins = 0; spins < 30000000; spins++)
        continue;
    CHECK(write(STDOUT_FILENO, "ok\n", 3) == 3);
    syscall(SYS_exit, 0);
}

/* As sshd does. */
static void mode_no_sigreturn(void)
{
    add_rule(SYS_rt_sigreturn, KILL);
    enter(ALLOW);
    work();
    CHECK(raise(SIGURG) == 0);
}

/* As in sshd, the agent has no descriptor with which to ask for a memory of its own. */
static void mode_no_descriptors(void)
{
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1, 1}) == 0);
    mode_no_sigreturn();
}

static void mode_errors(void)
{
    static const int refused[] = {SYS_getpid, SYS_nanosleep, SYS_process_vm_readv, SYS_socket};

    add_rules(refused, COUNT(refused), SECCOMP_RET_ERRNO | EPERM);
    enter(ALLOW);
    work();
}

/* The kernel refuses an ordinary user's filter without the promise of no new rights. */
static void mode_refused(void)
{
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, NULL) < 0 && errno == EFAULT);
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_STRICT, 1, NULL) < 0 && errno == EINVAL);
    CHECK(try_filter(KILL) < 0 && errno == EACCES);
    work();
}

static void mode_work(void)
{
    work();
}

/* Runs the rest of its arguments under a filter that the loader gets through. */
static void mode_pass_on(void)
{
    static const int fatal[] = {SYS_getpid, SYS_getppid,      SYS_gettid,
                                SYS_socket, SYS_timer_create, SYS_rt_sigreturn};

    add_rules(fatal, COUNT(fatal), KILL);
    enter(ALLOW);
    execv(arguments[2], arguments + 2);
    fail("exec: %s", strerror(errno));
}

static void mode_killed_child(void)
{
    if (fork() == 0) {
        add_rule(SYS_uname, KILL);
        enter(ALLOW);
        _exit((int)syscall(SYS_uname, NULL));
    }
    CHECK(wait(NULL) > 0);
}

static const struct mode modes[] = {
    {"random", mode_random},
    {"bare", mode_bare},
    {"strict", mode_strict},
    {"no_sigreturn", mode_no_sigreturn},
    {"no_descriptors", mode_no_descriptors},
    {"errors", mode_errors},
    {"refused", mode_refused},
    {"work", mode_work},
    {"pass_on", mode_pass_on},
    {"killed_child", mode_killed_child},
};

int main(int argc, char **argv)
{
    arguments = argv;
    pick_mode(argc, argv, modes, COUNT(modes))->run();
    return write(STDOUT_FILENO, "ok\n", 3) != 3;
}
