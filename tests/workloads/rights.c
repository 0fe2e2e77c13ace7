/* rights MODE: a child changes its rights in that way. Its parent is then sampled with a pattern on
 * its stack, and the child prints whether that is in any memory that it shares. The child goes on
 * to hold 64 MiB and burn 200 ms in work, in a phase of that name. */
#define _GNU_SOURCE
#include "burn.h"

#define VIGIL_MARKERS_ONLY
#include <vigil.h>

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { LENGTH = 32, NOBODY = 65534, READY = 100, DONE = 101 };

static char **arguments;

static unsigned char pattern(int i)
{
    return (unsigned char)(i * 37 + 11);
}

static NAMED void keep_secret(void)
{
    volatile unsigned char secret[LENGTH];

    for (int i = 0; i < LENGTH; i++)
        secret[i] = pattern(i);
    for (int i = 0; i < 20; i++) {
        void *volatile block = malloc(4 << 20);

        free(block);
    }
    (void)secret[0];
}

static const char *search_shared_memory(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[512], rights[5];
    unsigned char *from, *to;

    CHECK(maps != NULL);
    while (fgets(line, sizeof line, maps)) {
        if (sscanf(line, "%p-%p %4s", (void **)&from, (void **)&to, rights) != 3 ||
            rights[3] != 's')
            continue;
        for (int i = 0; from + LENGTH <= to; from++) {
            for (i = 0; i < LENGTH && from[i] == pattern(i);)
                i++;
            if (i == LENGTH)
                return "found";
        }
    }
    return "hidden";
}

static NAMED void work(void)
{
    hold_memory();
    burn(200 * MS);
}

static int be_child(void *unused)
{
    char byte = 0;

    (void)unused;
    CHECK(write(READY, &byte, 1) == 1 && read(DONE, &byte, 1) == 1);
    dprintf(STDOUT_FILENO, "%s\n", search_shared_memory());
    vigil_phase("work");
    work();
    vigil_phase(NULL);
    _exit(0);
}

static void mode_nothing(void)
{
    CHECK(setuid(getuid()) == 0);
}

static void mode_setuid(void)
{
    CHECK(setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
}

static void mode_raw_setuid(void)
{
    CHECK(syscall(SYS_setresuid, NOBODY, NOBODY, NOBODY) == 0);
}

static void *allocate_for_ever(void *unused)
{
    for (;;) {
        void *volatile block = malloc(5000);

        free(block);
        usleep(100);
    }
    return unused;
}

static void mode_threads(void)
{
    start_thread(allocate_for_ever, NULL, 0);
    usleep(5000);
    mode_setuid();
}

static void mode_unshare(void)
{
    CHECK(unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0);
}

static void leave_after(pid_t child)
{
    int status;

    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    _exit(status != 0);
}

static void mode_clone(void)
{
    static char stack[1 << 18];

    leave_after(
        clone(be_child, stack + sizeof stack, CLONE_NEWUSER | CLONE_NEWNET | SIGCHLD, NULL));
}

static void mode_raw_clone(void)
{
    const pid_t child =
        (pid_t)syscall(SYS_clone, CLONE_NEWUSER | CLONE_NEWNET | SIGCHLD, 0, 0, 0, 0);

    if (child)
        leave_after(child);
}

static void mode_seccomp(void)
{
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);

    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){1, &allow}) == 0);
}

static void mode_undumpable(void)
{
    CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
}

/* Runs the rest of its arguments, which should end with "rights child". */
static void mode_exec(void)
{
    execvp(arguments[2], arguments + 2);
    fail("exec: %s", strerror(errno));
}

static const struct mode modes[] = {
    {"nothing", mode_nothing}, {"setuid", mode_setuid},         {"raw_setuid", mode_raw_setuid},
    {"threads", mode_threads}, {"unshare", mode_unshare},       {"raw_clone", mode_raw_clone},
    {"clone", mode_clone},     {"undumpable", mode_undumpable}, {"seccomp", mode_seccomp},
    {"exec", mode_exec},
};

int main(int argc, char **argv)
{
    int ready[2], done[2];
    char byte;

    arguments = argv;
    if (argc > 1 && strcmp(argv[1], "child") == 0)
        return be_child(NULL);

    const struct mode *mode = pick_mode(argc, argv, modes, COUNT(modes));

    CHECK(pipe(ready) == 0 && pipe(done) == 0);

    const pid_t child = fork();

    if (child == 0) {
        CHECK(dup2(ready[1], READY) == READY && dup2(done[0], DONE) == DONE);
        mode->run();
        return be_child(NULL);
    }
    close(ready[1]);
    CHECK(read(ready[0], &byte, 1) == 1);
    keep_secret();
    CHECK(write(done[1], &byte, 1) == 1);
    leave_after(child);
}
