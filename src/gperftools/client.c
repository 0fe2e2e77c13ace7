/* The library's life in a process, and its talk with the recorder. What a signal handler can reach
 * is async-signal-safe. */
#include "gperftools/gperftools.h"

#include "base/clock.h"

#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LONGEST_ANSWER (120 * SECOND)
/* For a recorder that is ending to make way for a new one, and for a new one to listen. */
#define LONGEST_CHANGE (5 * SECOND)

/* A pid, not a flag, so that a fork cannot inherit it. */
static _Atomic pid_t turn_holder;
static sigset_t handled_signals;

static void nap(void)
{
    syscall(SYS_nanosleep, &(struct timespec){0, MILLISECOND}, NULL);
}

struct turn turn_take(void)
{
    const int64_t deadline = clock_now() + LONGEST_ANSWER;
    const pid_t pid = getpid();
    struct turn turn = {.kept_errno = errno};

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &turn.cancel_state);
    pthread_sigmask(SIG_BLOCK, &handled_signals, &turn.mask);
    while (!(turn.is_taken = atomic_exchange(&turn_holder, pid) != pid) && clock_now() < deadline)
        nap();
    return turn;
}

void turn_end(struct turn *turn)
{
    if (turn->is_taken)
        turn_holder = 0;
    pthread_sigmask(SIG_SETMASK, &turn->mask, NULL);
    pthread_setcancelstate(turn->cancel_state, NULL);
    errno = turn->kept_errno;
}

void say(const char *format, ...)
{
    char line[1024];
    va_list args;

    va_start(args, format);
    vsnprintf(line, sizeof line - 1, format, args);
    va_end(args);

    size_t length = strlen(line);

    line[length++] = '\n';
    syscall(SYS_write, STDERR_FILENO, line, length);
}

bool handle_signal(const char *variable, void (*handler)(int))
{
    const int64_t number = number_from_variable(variable, 0);
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART}, before;

    sigfillset(&action.sa_mask);
    if (number > 0 && number < NSIG && sigaction((int)number, NULL, &before) == 0 &&
        before.sa_handler == SIG_DFL && sigaction((int)number, &action, NULL) == 0)
        return sigaddset(&handled_signals, (int)number) == 0;
    say("vigil: %s must be the number of a signal that is free and can be caught, such as 12",
        variable);
    return false;
}

static bool receive(int fd, void *bytes, size_t size, int64_t deadline)
{
    for (char *at = bytes; size > 0;) {
        const ssize_t got = recv(fd, at, size, MSG_DONTWAIT);

        if (got > 0) {
            at += got;
            size -= (size_t)got;
        } else if (got == 0 || (errno != EAGAIN && errno != EINTR) || clock_now() > deadline) {
            errno = got < 0 && errno == EAGAIN ? ETIMEDOUT : ECONNRESET;
            return false;
        } else {
            poll(&(struct pollfd){fd, POLLIN}, 1, 1000);
        }
    }
    return true;
}

static bool receive_answer(int fd, struct answer *answer, char **text)
{
    const int64_t deadline = clock_now() + LONGEST_ANSWER;
    char line[1024] = "";

    if (!receive(fd, answer, sizeof *answer, deadline))
        return false;
    if (text && !answer->error)
        return (*text = calloc(1, (size_t)answer->text_size + 1)) &&
               receive(fd, *text, answer->text_size, deadline);
    if (answer->text_size && receive(fd, line, MIN(answer->text_size, sizeof line - 1), deadline))
        say("%s", line);
    return true;
}

struct answer ask(struct request *request, char **text)
{
    struct answer answer = {-vigil_private_recorder(NULL, &request->key)};
    struct sockaddr_un address;

    if (answer.error)
        return answer;

    const socklen_t length = request_address(&request->key, &address);
    const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    request->time = clock_now();
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, length) != 0 ||
        send(fd, request, sizeof *request, MSG_NOSIGNAL) != sizeof *request ||
        (!(request->flags & REQUEST_WITHOUT_ANSWER) && !receive_answer(fd, &answer, text)))
        answer = (struct answer){errno};
    if (fd >= 0)
        close(fd);
    return answer;
}

static void after_fork(void)
{
    KEEP_ERRNO();

    cpu_after_fork();
    heap_after_fork();
}

static bool is_between_recorders(int error)
{
    return error == ESRCH || error == ECONNREFUSED || error == ECONNRESET || error == EPIPE ||
           error == EAGAIN;
}

struct answer ask_to_start(struct request *request)
{
    static bool follows_forks;
    const int64_t deadline = clock_now() + LONGEST_CHANGE;
    struct answer answer;
    char options[256];

    describe_recorder(options, sizeof options);
    for (;; nap()) {
        /* A recorder that cannot start has said why. */
        if ((answer.error = -vigil_private_recorder(options, &request->key)))
            return answer;
        answer = ask(request, NULL);
        if (!is_between_recorders(answer.error) || clock_now() > deadline)
            break;
    }
    if (answer.error && !answer.text_size)
        say("vigil: the recorder does not answer: %s", strerror(answer.error));
    /* After the agent's own handler, which announces the child. */
    if (!follows_forks)
        follows_forks = pthread_atfork(NULL, NULL, after_fork) == 0;
    return answer;
}

/* `vigil run` passes the library and its variables on to the command, and is not their subject. */
__attribute__((constructor)) static void start_from_environment(void)
{
    TAKE_TURN();

    if (!turn.is_taken || getauxval(AT_SECURE) ||
        strcmp(program_invocation_short_name, "vigil") == 0)
        return;
    cpu_start_from_environment();
    heap_start_from_environment();
}

__attribute__((destructor)) static void finish(void)
{
    ProfilerStop();
    heap_stop("Exiting");
}
