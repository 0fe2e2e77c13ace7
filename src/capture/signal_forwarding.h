/* Vigil stands between the command and whoever signals it. It takes every signal through a
 * descriptor, and passes on those that the command did not get too. */
#ifndef VIGIL_CAPTURE_SIGNAL_FORWARDING_H
#define VIGIL_CAPTURE_SIGNAL_FORWARDING_H

#include <signal.h>
#include <stdbool.h>
#include <sys/signalfd.h>

struct relay {
    int fd;
    sigset_t inherited_mask;
    struct sigaction inherited_child_action;
    pid_t witness;
    int witness_socket;
    bool was_told_to_stop;
};

void relay_open(struct relay *relay);
void relay_close(struct relay *relay);
/* In the command's process, before the exec. */
void relay_restore_signals(const struct relay *relay);
/* Needed before relay_pass_on. It forks, and so comes before any thread. */
void relay_start_witness(struct relay *relay);

/* False if no signal is waiting. Those that concern only Vigil itself are left out. */
bool relay_next(struct relay *relay, struct signalfd_siginfo *info);
void relay_pass_on(struct relay *relay, const struct signalfd_siginfo *info, pid_t command);
bool is_request_to_end(int signal);

/* Whether a shell is waiting to see Vigil stop, now that the command has stopped by `signal`. */
bool relay_should_stop(struct relay *relay, int signal);
/* Returns once Vigil is continued. */
void relay_stop(int signal);

#endif
