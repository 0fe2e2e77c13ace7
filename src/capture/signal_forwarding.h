/* Vigil stands between the command and whoever signals it. It takes every signal through a
 * descriptor, and passes on those that the command did not get too. */
#ifndef VIGIL_CAPTURE_SIGNAL_FORWARDING_H
#define VIGIL_CAPTURE_SIGNAL_FORWARDING_H

#include <signal.h>
#include <stdbool.h>
#include <sys/signalfd.h>

struct forwarding {
    int fd;
    sigset_t inherited_mask;
    struct sigaction inherited_child_action;
    pid_t witness;
    int witness_socket;
    bool was_told_to_stop;
};

void forwarding_open(struct forwarding *forwarding);
void forwarding_close(struct forwarding *forwarding);
/* In the command's process, before the exec. */
void forwarding_restore_signals(const struct forwarding *forwarding);
/* Needed before relay_pass_on. It forks, and so comes before any thread. */
void forwarding_start_witness(struct forwarding *forwarding);

/* False if no signal is waiting. Those that concern only Vigil itself are left out. */
bool forwarding_next(struct forwarding *forwarding, struct signalfd_siginfo *info);
void forwarding_pass_on(struct forwarding *forwarding, const struct signalfd_siginfo *info,
                        pid_t command);
bool is_request_to_end(int signal);

/* Whether a shell is waiting to see Vigil stop, now that the command has stopped by `signal`. */
bool forwarding_should_stop(struct forwarding *forwarding, int signal);
/* Returns once Vigil is continued. */
void forwarding_stop(int signal);

#endif
