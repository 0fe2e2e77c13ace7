/* The evidence, from the best down: the stack of a holder that stands still; a CPU sample of one
 * that has held on since the last visit; and the stack that released the lock. */
#include "capture/blame/awaited.h"
#include "capture/blame/waiter.h"
#include "capture/sources/thread_poller.h"

/* A wait with a time limit that ends this long after a signal was not ended by it. */
#define LONGEST_WAKING (50 * MILLISECOND)

static bool waits_at(const struct thread *thread, uint64_t key)
{
    for (size_t i = 0; thread && thread->waiter && i < REMEMBERED_DEBTS; i++)
        if (thread->waiter->debts[i].wait.awaited.key == key)
            return true;
    return false;
}

/* Returns whether there was a release. Every holder of a lock delays all who queue for it, but a
 * signal may have been for another waiter. */
bool futex_take_release(struct capture *capture, struct thread *thread, struct debt *debt,
                        int64_t now)
{
    const struct awaited *futex = &debt->wait.awaited;
    const struct release *release =
        releases_find(capture->releases, thread, futex, debt->release_serial);

    if (!release)
        return false;
    debt->release_serial = release->serial;
    if (futex->key == thread->waiter->deadlock.wait.awaited.key)
        deadlock_withdraw(capture, thread, now);
    /* It got the lock in the end and has let go again, but it did not wait for itself. */
    if (release->tid == thread->tid && debt->latest.stack && debt->latest.thread != debt->waiter)
        return true;
    debt->cause = release->cause;
    debt->address = release->lock;
    debt->latest = release->by;
    debt->released_at = now;
    /* Those who take turns at a semaphore use it as a lock. */
    if (release->cause == CAUSE_SEMAPHORE ||
        (release->cause == CAUSE_FUTEX && futex_may_be_lock(futex)))
        debt->takes_turns |= release->tid != thread->tid &&
                             waits_at(tree_thread(capture->tree, release->tid), futex->key);
    debt_pay(debt, release->by, &debt->overdue);
    if (debt_is_for_lock(debt) || (debt->cause == CAUSE_FUTEX && futex_may_be_lock(futex))) {
        int64_t *amount = thread->waiter->has_moved ? &debt->ended : &debt->owed;
        /* Nobody else has let go, so it held the lock all through its own last wait. */
        const int64_t slept =
            thread->waiter->had_stood_still ? MAX(MIN(release->slept, *amount), 0) : 0;

        debt_charge(debt,
                    (struct charge){{release->by.thread, release->slept_at, release->by.labels},
                                    .amount = slept});
        *amount -= slept;
        debt_pay(debt, release->by, amount);
    }
    return true;
}

static void charge_holder(struct capture *capture, struct thread *thread, struct debt *debt,
                          bool was_released, int64_t now)
{
    struct waiter *waiter = thread->waiter;
    const struct holding holding = futex_holding(capture, thread, &debt->wait.awaited);
    struct thread *holder = holding.holder;
    const bool has_held_on =
        holder && holder->tid == waiter->holder && !waiter->has_moved && !was_released;

    waiter->holder = holder ? holder->tid : 0;
    if (holding.cause != CAUSE_FUTEX) {
        debt->cause = holding.cause;
        debt->address = holding.address;
    }
    if (!holder || (holder == thread && !thread_is_where_it_was(thread)))
        return;
    debt->holder = holder->id;
    if (waiter_counts(capture, thread, debt, now))
        waiter_of(holder)->awaited_at = now;

    const struct wait *its_wait = wall_current_wait(holder);
    /* A holder that was seen in the queue for this very lock has only just got it. */
    const bool is_seen =
        holding.cause == CAUSE_JOIN ||
        (holding.cause == CAUSE_GIL && !(its_wait && its_wait->state == STATE_GIL)) ||
        (its_wait ? (its_wait->awaited.key != debt->wait.awaited.key || has_held_on) &&
                        thread_is_where_it_was(holder)
                  : has_held_on && wall_sample_count(holder) > waiter->holder_samples);

    waiter->holder_samples = has_held_on ? waiter->holder_samples : wall_sample_count(holder);
    if (!is_seen)
        return;
    /* The GIL's waiters wake every few milliseconds, and no release of it is watched. */
    if (holding.cause == CAUSE_GIL) {
        debt->owed += debt->overdue;
        debt->overdue = 0;
    }

    const struct charge charge = charge_for(capture, holder, debt->owed, now);

    debt_charge(debt, charge);
    debt->owed = MIN(debt->owed, 0);
    debt->latest = charge.suspect;
    debt->released_at = now;
}

uint64_t futex_crowd_key(const struct thread *thread, const struct awaited *futex)
{
    return (futex->key | sizeof(uint32_t)) ^
           (futex->flags & AWAITED_SHARED ? 0 : (uint64_t)thread->process->pid << 48);
}

void futex_judge(struct capture *capture, struct thread *thread, struct debt *debt, int64_t now)
{
    const struct awaited *futex = &debt->wait.awaited;
    const bool was_released = futex_take_release(capture, thread, debt, now);

    if (debt->latest.stack && (debt_is_for_lock(debt) || !(futex->flags & AWAITED_TIMED) ||
                               now - debt->released_at < LONGEST_WAKING))
        debt_pay(debt, debt->latest, &debt->ended);
    waiter_pay_unknown(capture, thread, debt, &debt->overdue);
    debt->overdue = debt->ended;
    debt->ended = 0;
    waiter_end_long_wait(capture, thread, debt);
    if (thread->waiter->has_moved && debt->cause != CAUSE_GIL)
        debt->latest = (struct suspect){0};
    if (debt != thread->waiter->current)
        return;
    debt->is_pooled |= map_get(&capture->blame->crowds, futex_crowd_key(thread, futex)) > 1;
    releases_watch(capture, thread, futex);
    if (futex_may_be_lock(futex) || futex->flags & AWAITED_SHARED)
        charge_holder(capture, thread, debt, was_released, now);
}
