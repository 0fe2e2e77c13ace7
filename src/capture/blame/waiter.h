/* What blame.c knows of a thread that has waited or been waited for, and deadlocks.c reads. */
#ifndef VIGIL_CAPTURE_BLAME_WAITER_H
#define VIGIL_CAPTURE_BLAME_WAITER_H

#include "capture/blame/debts.h"
#include "capture/blame/peers.h"

enum { REMEMBERED_DEBTS = 4 };

struct deadlock {
    int64_t cycle; /* 0 unless the thread is in one */
    pid_t holder;
    struct wait wait;
    int64_t run, since, written_at;
};

struct waiter {
    struct debt debts[REMEMBERED_DEBTS];
    struct debt *current;        /* that of the wait in which it was last seen, or NULL */
    bool was_visited, has_moved; /* since the last poll */
    bool had_stood_still;        /* for a whole round before that */
    int64_t polled_at;
    int64_t unlocked_waiting; /* its time in waits that are for no lock */
    int64_t awaited_at;       /* by a thread whose own wait counts */
    pid_t holder;             /* of the lock that it waits for, or the thread that it joins */
    pid_t behind;             /* the likeliest cause of its wait for a child or a descriptor */
    int64_t holder_samples;   /* how many that thread had when it was first seen to hold it */
    struct deadlock deadlock;
};

struct blame {
    struct peers *peers;
    thread_list candidates;
    struct map lock_frames;
    struct map crowds; /* how many threads wait on each futex in this round */
    int64_t last_cycle, release_serial;
};

/* deadlocks.c. After the holders have been found. */
void deadlocks_poll(struct capture *capture, int64_t now);
/* The cycle that the thread is in was no deadlock after all. */
void deadlock_withdraw(struct capture *capture, const struct thread *thread, int64_t now);

#endif
