/* The recorder between its rounds: it waits, passes signals on, and reaps its children. */
#ifndef VIGIL_CAPTURE_SUPERVISOR_H
#define VIGIL_CAPTURE_SUPERVISOR_H

#include "capture/accounts/cpu.h"
#include "capture/launch.h"
#include "capture/round.h"

struct recorder {
    struct capture capture;
    struct tree tree;
    struct accounts accounts;
    struct rounds rounds;
    struct forwarding forwarding;
    struct inheritance inheritance;
    char *program;
    pid_t command; /* 0 if it is not Vigil's child, or no longer */
    int status;
    struct end_record end;
    int64_t out_of_memory_kills;
    bool has_launched, is_recording, was_interrupted;
};

/* Returns at the deadline, or sooner once it has dealt with something. */
void supervisor_wait(struct recorder *recorder, int64_t deadline);
/* Deals with every child and tracee that has ended or stopped. */
void supervisor_tend_children(struct recorder *recorder);

#endif
