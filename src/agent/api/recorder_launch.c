/* A middle process, cloned with no exit signal, starts the recorder and ends at once, so the
 * recorder is an orphan. Both borrow the program's memory until the exec, which makes the start as
 * quick for a huge program as for a small one. They use raw system calls only. */
#include "agent/api/recorder_launch.h"

#include "agent/agent.h"
#include "agent/loader/lookup.h"
#include "agent/loader/real.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { STACK_SIZE = 32 << 10, MAX_VARIABLES = 1024 };
#define START_TIMEOUT (30 * SECOND)

/* Only one thread at a time starts a recorder. */
static struct {
    _Alignas(16) char stacks[2][STACK_SIZE];
    char program[PATH_MAX + 32];
    char *arguments[8], *environment[MAX_VARIABLES + 1];
    int socket, error;
    pid_t recorder;
} launch;

void complain(const char *problem, const char *subject, int error)
{
    char line[PATH_MAX + 256];
    const int length = snprintf(line, sizeof line, "vigil: %s%.*s: %s\n", problem, PATH_MAX,
                                subject, strerror(error));

    real.syscall(SYS_write, STDERR_FILENO, line, (size_t)length);
}

static int become_recorder(void *unused)
{
    const uint64_t ignore[4] = {(uintptr_t)SIG_IGN}, none = 0;

    (void)unused;
    /* Ctrl-C is for the program, and none of its handlers may run in here. */
    real.syscall(SYS_setsid);
    for (long number = 1; number < NSIG; number++)
        real.syscall(SYS_rt_sigaction, number, ignore, NULL, sizeof none);
    real.syscall(SYS_rt_sigprocmask, SIG_SETMASK, &none, NULL, sizeof none);
    if (launch.socket != LIBRARY_SOCKET_FD)
        real.syscall(SYS_dup3, launch.socket, LIBRARY_SOCKET_FD, 0);
    real.syscall(SYS_fcntl, LIBRARY_SOCKET_FD, F_SETFD, 0);
    real.syscall(SYS_execve, launch.program, launch.arguments, launch.environment);
    launch.error = errno;
    return 0;
}

static pid_t start_borrowing_memory(int (*body)(void *), int stack)
{
    const pid_t child =
        real.clone(body, launch.stacks[stack] + STACK_SIZE, CLONE_VM | CLONE_VFORK, NULL);

    if (child < 0)
        launch.error = errno;
    return child;
}

static int start_orphan(void *unused)
{
    (void)unused;
    launch.recorder = start_borrowing_memory(become_recorder, 1);
    return 0;
}

/* The library is in PREFIX/lib or PREFIX/lib/TRIPLET. */
static void find_program(void)
{
    static const char *const places[] = {"../../bin/vigil", "../bin/vigil"};
    char library[PATH_MAX];
    const char *path = realpath(agent.path, library) ? library : agent.path;
    const int folder_length = (int)(strrchr(path, '/') - path);

    for (size_t i = 2; i-- > 0;) {
        snprintf(launch.program, sizeof launch.program, "%.*s/%s", folder_length, path, places[i]);
        if (access(launch.program, X_OK) == 0)
            return;
    }
    snprintf(launch.program, sizeof launch.program, "%.*s/%s", folder_length, path, places[1]);
}

static void copy_environment(void)
{
    static const char *const withheld[] = {"LD_PRELOAD=", "LD_LIBRARY_PATH=", "VIGIL_",
                                           "CPUPROFILE", "HEAPPROFILE"};
    static const char *const wanted[] = {"VIGIL_LISTEN_", "VIGIL_PUSH_", "VIGIL_DEBUG_DIRS="};
    size_t count = 0;

    for (char **variable = environ; variable && *variable && count < MAX_VARIABLES; variable++) {
        bool keep = true;

        for (size_t i = 0; i < sizeof withheld / sizeof withheld[0]; i++)
            keep &= strncmp(*variable, withheld[i], strlen(withheld[i])) != 0;
        for (size_t i = 0; i < sizeof wanted / sizeof wanted[0]; i++)
            keep |= strncmp(*variable, wanted[i], strlen(wanted[i])) == 0;
        if (keep)
            launch.environment[count++] = *variable;
    }
    launch.environment[count] = NULL;
}

static void start_recorder(void)
{
    sigset_t all, before;
    int is_subreaper = 0;

    sigfillset(&all);
    real.sigprocmask(SIG_SETMASK, &all, &before);
    launch.error = 0;
    /* Or the orphan would come back to this process. */
    if (real.prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper) == 0 && is_subreaper)
        real.prctl(PR_SET_CHILD_SUBREAPER, 0);

    const pid_t middle = start_borrowing_memory(start_orphan, 0);

    if (middle > 0)
        real.syscall(SYS_wait4, middle, NULL, __WCLONE, NULL);
    if (is_subreaper)
        real.prctl(PR_SET_CHILD_SUBREAPER, 1);
    real.sigprocmask(SIG_SETMASK, &before, NULL);
}

/* After dlopen, or behind libc in the link order, its wrappers are never called. */
static bool sees_every_thread(void)
{
    return agent_has_one_thread() && agent_holds(lookup_first("pthread_create"));
}

int recorder_launch(const char *folder, const char *options, struct handover *answer)
{
    char pid[16];
    int ends[2], fd = -1;

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
        complain("cannot start the recorder", "", answer->error = errno);
        return -1;
    }
    snprintf(pid, sizeof pid, "%d", getpid());
    memcpy(launch.arguments,
           (const char *[]){"vigil", "library-recorder", pid, folder ? folder : "",
                            options ? options : "", sees_every_thread() ? SEES_THREADS : "", NULL},
           7 * sizeof(char *));
    launch.socket = ends[1];
    find_program();
    copy_environment();
    start_recorder();
    close(ends[1]);
    if ((answer->error = launch.error)) {
        complain("cannot start the recorder ", launch.program, launch.error);
    } else {
        /* Where Yama lets only ancestors look at a process. It fails harmlessly without Yama. */
        real.prctl(PR_SET_PTRACER, launch.recorder);
        send(ends[0], "", 1, MSG_NOSIGNAL);
        fd = handover_receive(ends[0], START_TIMEOUT, answer);
        /* If the recorder answered with an error, it has said why. */
        if (fd < 0 && (answer->error == EIO || answer->error == ETIMEDOUT))
            complain("no answer from the recorder ", launch.program, answer->error);
    }
    close(ends[0]);
    return fd;
}
