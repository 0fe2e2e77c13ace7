/* A stop ends a system call as a signal would. Most are simply run again, but one that has moved
 * some of its bytes returns their count, where alone it would have gone on to move them all. */
#ifndef VIGIL_CAPTURE_SOURCES_PTRACE_TRANSFER_H
#define VIGIL_CAPTURE_SOURCES_PTRACE_TRANSFER_H

#include "arch/machine.h"
#include "base/array.h"

#include <sys/uio.h>

struct transfer {
    struct system_call_state rest;       /* the call that moves more, but for where and how much */
    int address_argument, size_argument; /* The first is -1 if the kernel keeps the place. */
    ARRAY(struct iovec) pieces;
    int64_t done;
    size_t unit; /* What is counted has this size: a byte, or the header of a datagram. */
    pid_t tid;
};

/* False unless the call, which has just returned, was cut short. Then free `pieces` in the end. */
bool transfer_find(pid_t tid, const struct system_call_state *call, struct transfer *transfer);

/* The call that moves the next piece; false if none is left. */
bool transfer_next(const struct transfer *transfer, struct system_call_state *call);

#endif
