/* What a blocked thread waits on, from its system call and its memory. */
#ifndef VIGIL_CAPTURE_BLAME_AWAITED_H
#define VIGIL_CAPTURE_BLAME_AWAITED_H

#include "capture/accounts/wall.h"

/* `call` is the system call's name, or NULL. */
struct awaited awaited_by_call(const struct thread *thread, const char *call,
                               const uint64_t arguments[6]);
/* For a call that waits on a descriptor with this mode and inode. */
struct awaited awaited_by_descriptor(const char *call, mode_t mode, uint64_t inode, int fd);

/* Whether the futex's value is that of a lock with waiters, in libc's or Rust's convention. */
bool futex_may_be_lock(const struct awaited *futex);

struct holding {
    enum wait_cause cause; /* CAUSE_FUTEX if the memory proves nothing */
    uint64_t address;      /* of the lock as a whole, or 0 for a join */
    struct thread *holder; /* NULL if unknown */
};

struct holding futex_holding(struct capture *capture, struct thread *waiter,
                             const struct awaited *futex);

#endif
