/* What the files here share about a thread that has waited, or been waited for. */
#ifndef VIGIL_CAPTURE_BLAME_WAITER_H
#define VIGIL_CAPTURE_BLAME_WAITER_H

#include "capture/blame/debts.h"
#include "capture/blame/peers.h"

#define WRITE_INTERVAL (400 * MILLISECOND)

enum { REMEMBERED_DEBTS = 4 };

struct deadlock {
    int64_t cycle; /* 0 unless the thread is in one */
    pid_t holder;
    struct wait wait;
    int64_t run, since, written_at;
    int64_t withdrawn_at; /* A release is announced before it is made. */
};

struct waiter {
    struct debt debts[REMEMBERED_DEBTS];
    struct debt *current;        /* that of the wait in which it was last seen, or NULL */
    uint64_t crowd;              /* the key of that wait's futex, or 0 */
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
    thread_list visited; /* the waiters that the next poll judges */
    struct map lock_frames;
    struct map crowds; /* how many threads wait on each futex */
    int64_t last_cycle, release_serial, next_deadlock_poll;
};

/* waiter.c */
struct waiter *waiter_of(struct thread *thread);
bool debt_is_for_lock(const struct debt *debt);
bool waiter_counts(const struct capture *capture, const struct thread *thread,
                   const struct debt *debt, int64_t now);
void waiter_pay_unknown(struct capture *capture, const struct thread *thread, struct debt *debt,
                        int64_t *amount);
void waiter_write(struct capture *capture, struct thread *thread, struct debt *debt, int64_t now);
void waiter_end_long_wait(struct capture *capture, struct thread *thread, struct debt *debt);
struct charge charge_for(struct capture *capture, struct thread *thread, int64_t amount,
                         int64_t now);

/* futex_causes.c and peer_causes.c. Each `judge` weighs the evidence after a visit. */
void futex_judge(struct capture *capture, struct thread *thread, struct debt *debt, int64_t now);
bool futex_take_release(struct capture *capture, struct thread *thread, struct debt *debt,
                        int64_t now);
uint64_t futex_crowd_key(const struct thread *thread, const struct awaited *futex);
void peers_judge(struct capture *capture, struct thread *thread, struct debt *debt, int64_t now);
/* Decides among the candidates for good, with `rest` added. Returns the time that has no cause. */
int64_t peers_settle(struct capture *capture, struct debt *debt, int64_t rest);

/* deadlocks.c. After the holders have been found. */
void deadlocks_poll(struct capture *capture, int64_t now);
/* The cycle that the thread is in was no deadlock after all. */
void deadlock_withdraw(struct capture *capture, const struct thread *thread, int64_t now);

#endif
