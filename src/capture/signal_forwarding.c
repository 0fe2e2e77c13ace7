/* A signal does not say whether it was sent to a process or to its whole group, and passing on the
 * second kind would deliver it twice. So a witness sits in the group with every signal blocked:
 * what it got too, the command got. */
#include "capture/signal_forwarding.h"

#include "base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* The kernel signals a group's members one by one, and timeout(1) signals its child first. */
#define WITNESS_PATIENCE (10 * MILLISECOND)

enum { WITNESS_ANSWER_MS = 500 };

static sigset_t only(int signal)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, signal);
    return set;
}

void forwarding_open(struct forwarding *forwarding)
{
    sigset_t all;

    /* A fault of Vigil's own must still reach its handler. */
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    sigdelset(&all, SIGBUS);
    *forwarding = (struct forwarding){.witness_socket = -1};
    sigprocmask(SIG_SETMASK, &all, &forwarding->inherited_mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL},
              &forwarding->inherited_child_action);
    forwarding->fd = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
}

void forwarding_close(struct forwarding *forwarding)
{
    if (forwarding->witness > 0) {
        kill(forwarding->witness, SIGKILL);
        waitpid(forwarding->witness, NULL, 0);
        close(forwarding->witness_socket);
    }
    close(forwarding->fd);
}

void forwarding_restore_signals(const struct forwarding *forwarding)
{
    sigaction(SIGCHLD, &forwarding->inherited_child_action, NULL);
    sigprocmask(SIG_SETMASK, &forwarding->inherited_mask, NULL);
}

/* Under another name, so that `pkill vigil` does not pass for a signal to the group. */
static void disguise_witness(void)
{
    static const char name[] = "signal-witness";
    char *arguments = program_invocation_name;
    const size_t room = environ[0] > arguments ? (size_t)(environ[0] - arguments) : 0;

    prctl(PR_SET_NAME, name);
    if (room >= sizeof name && room < 1 << 20)
        memcpy(memset(arguments, 0, room), name, sizeof name);
}

__attribute__((noreturn)) static void be_witness(int socket)
{
    const struct timespec patience = timespec_of(WITNESS_PATIENCE);
    unsigned char signal;

    disguise_witness();
    dup2(socket, STDIN_FILENO);
    closefrom(STDOUT_FILENO);
    while (read(STDIN_FILENO, &signal, 1) == 1) {
        const sigset_t asked = only(signal);
        const bool got_it = sigtimedwait(&asked, NULL, &patience) > 0;

        send(STDIN_FILENO, &got_it, 1, MSG_NOSIGNAL);
    }
    _exit(0);
}

void forwarding_start_witness(struct forwarding *forwarding)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return;
    if ((forwarding->witness = fork()) == 0) {
        close(ends[0]);
        be_witness(ends[1]);
    }
    close(ends[1]);
    forwarding->witness_socket = ends[0];
}

static bool went_to_group(const struct forwarding *forwarding, const struct signalfd_siginfo *info)
{
    const unsigned char signal = (unsigned char)info->ssi_signo;
    struct pollfd answer = {forwarding->witness_socket, POLLIN};
    bool got_it = info->ssi_code == SI_KERNEL; /* the terminal's, if the witness cannot say */
    char late;

    while (recv(forwarding->witness_socket, &late, 1, MSG_DONTWAIT) == 1)
        continue;
    if (forwarding->witness > 0 &&
        send(forwarding->witness_socket, &signal, 1, MSG_NOSIGNAL | MSG_DONTWAIT) == 1 &&
        poll(&answer, 1, WITNESS_ANSWER_MS) == 1)
        recv(forwarding->witness_socket, &got_it, 1, MSG_DONTWAIT);
    return got_it;
}

bool forwarding_next(struct forwarding *forwarding, struct signalfd_siginfo *info)
{
    while (read(forwarding->fd, info, sizeof *info) == sizeof *info) {
        const int signal = (int)info->ssi_signo;
        const bool is_self_made = info->ssi_code <= 0 && (pid_t)info->ssi_pid == getpid();
        const bool is_from_clock =
            signal == SIGPROF || ((signal == SIGVTALRM || signal == SIGXCPU) && info->ssi_code > 0);

        if (!is_self_made && !is_from_clock)
            return true;
    }
    return false;
}

static bool is_job_control_stop(int signal)
{
    return signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

void forwarding_pass_on(struct forwarding *forwarding, const struct signalfd_siginfo *info,
                        pid_t command)
{
    const int signal = (int)info->ssi_signo;
    const bool is_from_command = info->ssi_code <= 0 && (pid_t)info->ssi_pid == command;

    if (is_job_control_stop(signal) || signal == SIGCONT)
        forwarding->was_told_to_stop = signal != SIGCONT;
    if (went_to_group(forwarding, info)) {
        const sigset_t twin = only(signal);

        if (getpgid(command) == getpgrp() || is_from_command) {
            if (signal < SIGRTMIN && info->ssi_code == SI_USER)
                sigtimedwait(&twin, NULL, &(struct timespec){0});
            return;
        }
    }

    /* What the command sends to its parent is meant for whoever started it. */
    const pid_t target = is_from_command ? getppid() : command;

    if (info->ssi_code == SI_QUEUE)
        sigqueue(target, signal, (union sigval){.sival_ptr = (void *)info->ssi_ptr});
    else
        kill(target, signal);
}

bool is_request_to_end(int signal)
{
    return signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT;
}

bool forwarding_should_stop(struct forwarding *forwarding, int signal)
{
    if (forwarding->was_told_to_stop || !is_job_control_stop(signal))
        return forwarding->was_told_to_stop;

    /* An editor reads Ctrl-Z as a key, and then stops only itself. */
    const int terminal = open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    const bool is_foreground = terminal >= 0 && tcgetpgrp(terminal) == getpgrp();

    if (terminal >= 0)
        close(terminal);
    return is_foreground;
}

void forwarding_stop(int signal)
{
    const sigset_t set = only(signal);

    raise(signal);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
}
