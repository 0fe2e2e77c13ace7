/* The evidence, from the best down: the stack of a holder that stands still; a CPU sample of one
 * that has held on since the last visit; the stack that released the lock; and for children, pipes
 * and sockets, the stacks that each candidate had, of which those count whose owner ended the wait.
 */
#include "capture/blame/blame.h"

#include "capture/blame/awaited.h"
#include "capture/blame/lock_names.h"
#include "capture/blame/waiter.h"
#include "capture/sources/thread_poller.h"
#include "capture/stacks/stacks.h"

#define WRITE_INTERVAL (400 * MILLISECOND)
/* A wait with a time limit that ends this long after a signal was not ended by it. */
#define LONGEST_WAKING (50 * MILLISECOND)

enum { MOST_CANDIDATES = 64, LONGEST_CHAIN = 16 };

struct blame *blame_new(void)
{
    struct blame *blame = NEW(struct blame);

    blame->peers = peers_new();
    return blame;
}

void blame_free(struct blame *blame)
{
    peers_free(blame->peers);
    ARRAY_FREE(blame->candidates);
    map_free(&blame->lock_frames);
    map_free(&blame->crowds);
    free(blame);
}

static struct waiter *waiter_of(struct thread *thread)
{
    return thread->waiter ? thread->waiter : (thread->waiter = NEW(struct waiter));
}

#define EACH_DEBT(debt, waiter)                                                               \
    for (struct debt * (debt) = (waiter)->debts; (debt) < (waiter)->debts + REMEMBERED_DEBTS; \
         (debt)++)

static bool is_for(const struct debt *debt, const struct wait *wait)
{
    /* A condition has two futexes, side by side. */
    const uint64_t slack = wait->awaited.kind == AWAITS_FUTEX ? sizeof(uint32_t) : 0;

    return debt->wait.stack == wait->stack && debt->wait.owner.record == wait->owner.record &&
           debt->wait.awaited.kind == wait->awaited.kind &&
           (debt->wait.awaited.key | slack) == (wait->awaited.key | slack);
}

static bool is_lock(const struct debt *debt)
{
    return is_lock_cause(debt->cause) || debt->takes_turns;
}

/* Whether the wait holds anything up. If not, the thread is only waiting for work. */
static bool counts(const struct capture *capture, const struct thread *thread,
                   const struct debt *debt, int64_t now)
{
    if (is_lock(debt) || thread->tid == capture->tree->root)
        return true;
    return !debt->is_pooled && (debt->needed > debt->credited / 2 ||
                                thread->waiter->unlocked_waiting < (now - wall_birth(thread)) / 2);
}

static struct suspect unknown_suspect(struct capture *capture, const struct thread *thread,
                                      const struct debt *debt)
{
    return (struct suspect){debt->holder ? debt->holder : thread->process->whole_thread,
                            stacks_add_name(capture->stacks, 0, FRAME_UNKNOWN), 0,
                            debt->wait.awaited.flags & AWAITED_TIMED};
}

/* Some waits are no waits for anyone, unless someone is seen to end them. */
static void pay_unknown(struct capture *capture, const struct thread *thread, struct debt *debt,
                        int64_t *amount)
{
    const struct awaited *awaited = &debt->wait.awaited;

    if (*amount > 0 && !(awaited->flags & AWAITED_PERHAPS) && !debt->is_outside)
        debt_pay(debt, unknown_suspect(capture, thread, debt), amount);
    *amount = 0;
}

static void write_debt(struct capture *capture, struct thread *thread, struct debt *debt,
                       int64_t now)
{
    const bool is_idle = !counts(capture, thread, debt, now);
    const bool has_name = debt->address && (!is_idle || futex_may_be_lock(&debt->wait.awaited));

    debt_write(capture, debt,
               has_name && debt->charges.count ? lock_frame(capture, &capture->blame->lock_frames,
                                                            thread->process, debt->address)
                                               : 0,
               is_idle, now);
}

struct verdict {
    const struct tree *tree;
    const struct debt *debt;
};

static bool has_ended_wait(void *context, pid_t candidate)
{
    const struct verdict *verdict = context;
    const struct thread *thread = tree_thread(verdict->tree, candidate);

    if (!thread || thread->gone_at || thread->process->has_ended)
        return true;
    return verdict->debt->cause != CAUSE_CHILD && thread->idle_since > verdict->debt->still_at;
}

static bool is_anyone(void *context, pid_t candidate)
{
    (void)context;
    return candidate;
}

static void close_debt(struct capture *capture, struct thread *thread, struct debt *debt,
                       int64_t now)
{
    int64_t rest = debt->owed + debt->ended + debt->overdue;

    debt->owed = debt->ended = debt->overdue = 0;
    if (debt->undecided) {
        debt->undecided += rest;
        rest = 0;
    }
    if (!debt_decide(debt, has_ended_wait, &(struct verdict){capture->tree, debt}) &&
        !(debt->cause == CAUSE_CHILD && !(debt->wait.awaited.flags & AWAITED_PERHAPS) &&
          debt_decide(debt, is_anyone, NULL)))
        rest += debt_acquit(debt);
    if (debt->latest.stack)
        debt_pay(debt, debt->latest, &rest);
    pay_unknown(capture, thread, debt, &rest);
    write_debt(capture, thread, debt, now);
    ARRAY_FREE(debt->charges);
    *debt = (struct debt){0};
}

static struct debt *open_debt(struct capture *capture, struct thread *thread,
                              const struct wait *wait, int64_t start)
{
    static const enum wait_cause causes[] = {[AWAITS_FUTEX] = CAUSE_FUTEX,
                                             [AWAITS_CHILD] = CAUSE_CHILD,
                                             [AWAITS_PIPE] = CAUSE_PIPE,
                                             [AWAITS_SOCKET] = CAUSE_SOCKET};
    struct waiter *waiter = waiter_of(thread);
    struct debt *oldest = waiter->debts;
    const bool is_gil = wait->awaited.flags & AWAITED_GIL;

    EACH_DEBT(debt, waiter)
    {
        if (is_for(debt, wait))
            return debt;
        oldest = debt->credited_at < oldest->credited_at ? debt : oldest;
    }
    if (oldest->wait.stack)
        close_debt(capture, thread, oldest, start);
    *oldest = (struct debt){*wait,
                            wait->owner.record == OWNER_THREAD ? thread->id : wait->owner.record,
                            is_gil ? CAUSE_GIL : causes[wait->awaited.kind],
                            wait->awaited.kind == AWAITS_FUTEX && !is_gil ? wait->awaited.key : 0,
                            .release_serial = capture->blame->release_serial,
                            .still_at = start};
    return oldest;
}

void blame_credit(struct capture *capture, struct thread *thread, const struct wait *wait,
                  int64_t amount, int64_t end)
{
    /* A runtime's threads wait on futexes for reasons of its own. */
    if (!wait->awaited.kind || wait->owner.record == OWNER_NOBODY ||
        (wait->awaited.kind == AWAITS_FUTEX && wait->owner.record != OWNER_THREAD))
        return;

    struct debt *debt = open_debt(capture, thread, wait, end - amount);
    struct waiter *waiter = thread->waiter;

    if (debt->credited <= 0)
        debt->opened = end - amount;
    debt->wait = *wait;
    debt->owed += amount;
    debt->credited += amount;
    debt->credited_at = end;
    debt->needed += waiter->awaited_at && waiter->awaited_at >= waiter->polled_at ? amount : 0;
    waiter->unlocked_waiting += is_lock(debt) ? 0 : amount;
    waiter->was_visited = true;
}

void blame_note_move(struct thread *thread)
{
    if (!thread->waiter)
        return;
    thread->waiter->was_visited = thread->waiter->has_moved = true;
    EACH_DEBT(debt, thread->waiter)
    {
        debt->ended += debt->owed;
        debt->owed = 0;
    }
}

/* Where the thread is now, as far as is known. */
static struct charge charge_for(struct capture *capture, struct thread *thread, int64_t amount,
                                int64_t now)
{
    const struct wait *blocked = wall_current_wait(thread);
    const struct wait *wait = blocked ? blocked : wall_latest_sample(thread);
    const struct debt *own = blocked && thread->waiter ? thread->waiter->current : NULL;

    return (struct charge){
        {wait->owner.record > 0 ? wait->owner.record : thread->id,
         wait->stack ? wait->stack : stacks_add_name(capture->stacks, 0, FRAME_UNSAMPLED),
         thread->labels, own && own->is_pooled && !counts(capture, thread, own, now)},
        .amount = amount};
}

static bool waits_at(const struct thread *thread, uint64_t key)
{
    for (size_t i = 0; thread && thread->waiter && i < REMEMBERED_DEBTS; i++)
        if (thread->waiter->debts[i].wait.awaited.key == key)
            return true;
    return false;
}

/* Returns whether there was a release. Every holder of a lock delays all who queue for it, but a
 * signal may have been for another waiter. */
static bool take_release(struct capture *capture, struct thread *thread, struct debt *debt,
                         int64_t now)
{
    const struct awaited *futex = &debt->wait.awaited;
    const struct release *release =
        releases_find(capture->releases, thread, futex, debt->release_serial);

    if (!release)
        return false;
    debt->release_serial = release->serial;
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
    if (is_lock(debt) || (debt->cause == CAUSE_FUTEX && futex_may_be_lock(futex))) {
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
    if (futex->key == thread->waiter->deadlock.wait.awaited.key)
        deadlock_withdraw(capture, thread, now);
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
    if (counts(capture, thread, debt, now))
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

/* The critical path needs each long wait apart from the next, which may have another cause. */
static void end_long_wait(struct capture *capture, struct thread *thread, struct debt *debt)
{
    if (thread->waiter->has_moved && thread->waiter->had_stood_still && debt->charges.count)
        write_debt(capture, thread, debt, debt->credited_at);
}

static uint64_t crowd_key(const struct thread *thread, const struct awaited *futex)
{
    return (futex->key | sizeof(uint32_t)) ^
           (futex->flags & AWAITED_SHARED ? 0 : (uint64_t)thread->process->pid << 48);
}

static void judge_futex(struct capture *capture, struct thread *thread, struct debt *debt,
                        int64_t now)
{
    const struct awaited *futex = &debt->wait.awaited;
    const bool was_released = take_release(capture, thread, debt, now);

    if (debt->latest.stack && (is_lock(debt) || !(futex->flags & AWAITED_TIMED) ||
                               now - debt->released_at < LONGEST_WAKING))
        debt_pay(debt, debt->latest, &debt->ended);
    pay_unknown(capture, thread, debt, &debt->overdue);
    debt->overdue = debt->ended;
    debt->ended = 0;
    end_long_wait(capture, thread, debt);
    if (thread->waiter->has_moved && debt->cause != CAUSE_GIL)
        debt->latest = (struct suspect){0};
    if (debt != thread->waiter->current)
        return;
    debt->is_pooled |= map_get(&capture->blame->crowds, crowd_key(thread, futex)) > 1;
    releases_watch(capture, thread, futex);
    if (futex_may_be_lock(futex) || futex->flags & AWAITED_SHARED)
        charge_holder(capture, thread, debt, was_released, now);
}

/* A shell that waits for a compiler's driver waits for the compiler. */
static struct thread *end_of_chain(const struct tree *tree, const struct thread *waiter,
                                   struct thread *first)
{
    struct thread *thread = first;

    for (size_t steps = 0; steps < LONGEST_CHAIN; steps++) {
        struct thread *next = thread->waiter && thread->waiter->current && thread->waiter->behind
                                  ? tree_thread(tree, thread->waiter->behind)
                                  : NULL;

        if (!next || next == waiter)
            return thread;
        thread = next;
    }
    return first;
}

static void charge_candidates(struct capture *capture, struct thread *thread, struct debt *debt,
                              int64_t now)
{
    thread_list *candidates = &capture->blame->candidates;
    const struct awaited *awaited = &debt->wait.awaited;
    const enum peers_answer answer =
        peers_find(capture, capture->blame->peers, thread, awaited, now, candidates);
    int64_t liveliest = -1;

    debt->is_outside = answer == PEERS_OUTSIDE && awaited->kind == AWAITS_SOCKET;
    if (answer != PEERS_FOUND || candidates->count > MOST_CANDIDATES || debt->owed <= 0)
        return;
    ARRAY_EACH (each, *candidates) {
        struct thread *cause = end_of_chain(capture->tree, thread, *each);
        struct charge charge = charge_for(capture, cause, debt->owed, now);

        charge.candidate = awaited->kind == AWAITS_CHILD ? (*each)->process->pid : (*each)->tid;
        debt_charge(debt, charge);
        waiter_of(*each)->awaited_at = now;
        if (cause->idle_since > liveliest) {
            liveliest = cause->idle_since;
            thread->waiter->behind = (*each)->tid;
        }
    }
    debt->undecided += debt->owed;
    debt->owed = 0;
}

static void judge_peers(struct capture *capture, struct thread *thread, struct debt *debt,
                        int64_t now)
{
    const bool has_ended = debt->must_decide || (thread->waiter->has_moved && debt->undecided);

    if (has_ended) {
        debt->undecided += debt->ended;
        debt->ended = 0;
        if (!debt_decide(debt, has_ended_wait, &(struct verdict){capture->tree, debt}) &&
            debt->must_decide)
            debt->ended = debt_acquit(debt);
        debt->must_decide = debt->undecided;
    }
    pay_unknown(capture, thread, debt, &debt->ended);
    end_long_wait(capture, thread, debt);
    if (debt->must_decide || debt != thread->waiter->current)
        return;
    debt->still_at = clock_now();
    if (counts(capture, thread, debt, now))
        charge_candidates(capture, thread, debt, now);
    if (now - debt->opened > WRITE_INTERVAL && debt_has_one_candidate(debt) &&
        !(debt->wait.awaited.flags & (AWAITED_PERHAPS | AWAITED_TIMED)))
        debt_decide(debt, is_anyone, NULL);
}

static void judge(struct capture *capture, struct thread *thread, int64_t now)
{
    struct waiter *waiter = thread->waiter;

    if (!waiter->current || waiter->current->wait.awaited.kind != AWAITS_FUTEX)
        waiter->holder = 0;
    if (waiter->has_moved)
        waiter->behind = 0;
    EACH_DEBT(debt, waiter)
    {
        if (debt != waiter->current) {
            debt->ended += debt->owed;
            debt->owed = 0;
        }
        if (debt != waiter->current && debt->credited <= 0)
            continue;
        if (debt->wait.awaited.kind == AWAITS_FUTEX)
            judge_futex(capture, thread, debt, now);
        else
            judge_peers(capture, thread, debt, now);
        if (debt == waiter->current ? now - debt->opened > WRITE_INTERVAL && debt->charges.count
                                    : !debt->overdue && !debt->undecided)
            write_debt(capture, thread, debt, MIN(debt->credited_at, now));
    }
    waiter->had_stood_still = !waiter->has_moved;
    waiter->was_visited = waiter->has_moved = false;
    waiter->polled_at = now;
}

void blame_poll(struct capture *capture, int64_t now)
{
    struct blame *blame = capture->blame;

    map_free(&blame->crowds);
    ARRAY_EACH (each, capture->tree->threads) {
        struct waiter *waiter = (*each)->waiter;
        const struct wait *wait = waiter ? wall_current_wait(*each) : NULL;

        if (!waiter)
            continue;
        waiter->current = NULL;
        EACH_DEBT(debt, waiter)
        if (wait && wait->awaited.kind && is_for(debt, wait))
            waiter->current = debt;
        if (waiter->current && wait->awaited.kind == AWAITS_FUTEX) {
            const uint64_t key = crowd_key(*each, &wait->awaited);

            map_put(&blame->crowds, key, map_get(&blame->crowds, key) + 1);
        }
    }
    ARRAY_EACH (thread, capture->tree->threads)
        if ((*thread)->waiter && (*thread)->waiter->was_visited)
            judge(capture, *thread, now);
    deadlocks_poll(capture, now);
    blame->release_serial = releases_serial(capture->releases);
}

void blame_end_thread(struct capture *capture, struct thread *thread, int64_t time)
{
    if (!thread->waiter)
        return;
    if (thread->left_at && !thread->process->has_ended)
        deadlock_withdraw(capture, thread, time);
    EACH_DEBT(debt, thread->waiter)
    {
        if (debt->wait.awaited.kind == AWAITS_FUTEX)
            take_release(capture, thread, debt, time);
        if (debt->wait.stack)
            close_debt(capture, thread, debt, MIN(time, MAX(debt->credited_at, debt->opened)));
    }
    free(thread->waiter);
    thread->waiter = NULL;
}
