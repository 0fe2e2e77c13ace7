/* For a second of CPU time, has each wait ended by a handler on an alternate stack, and prints "ok"
 * if all of them failed with EINTR. With `quiet` there is no signal, and none may fail. */
#include "burn.h"

#include <signal.h>
#include <sys/epoll.h>

static void handle(int signal)
{
    (void)signal;
}

int main(int argc, char **argv)
{
    static char stack[1 << 17];
    const int events = epoll_create1(0), is_quiet = argc > 1;
    struct epoll_event event;
    sigset_t blocked, none;

    (void)argv;
    sigemptyset(&none);
    sigfillset(&blocked);
    CHECK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL) == 0);
    CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle, .sa_flags = SA_ONSTACK},
                    NULL) == 0);
    CHECK(sigprocmask(SIG_BLOCK, &blocked, NULL) == 0);
    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < 1000 * MS) {
        if (is_quiet) {
            burn(MS / 10);
            CHECK(epoll_pwait(events, &event, 1, 1, &none) == 0);
        } else {
            raise(SIGUSR1);
            CHECK(epoll_pwait(events, &event, 1, 1000, &none) == -1 && errno == EINTR);
        }
    }
    puts("ok");
    return 0;
}
