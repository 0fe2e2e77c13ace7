#include "capture/blame/blame.h"

#include "capture/blame/waiter.h"

#define DEADLOCK_PAUSE_A_THREAD (100 * MICROSECOND)
#define LONGEST_DEADLOCK_PAUSE (100 * MILLISECOND)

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
    ARRAY_FREE(blame->visited);
    map_free(&blame->lock_frames);
    map_free(&blame->crowds);
    free(blame);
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

static void close_debt(struct capture *capture, struct thread *thread, struct debt *debt,
                       int64_t now)
{
    int64_t rest = debt->owed + debt->ended + debt->overdue;

    debt->owed = debt->ended = debt->overdue = 0;
    if (debt->undecided)
        rest = peers_settle(capture, debt, rest);
    if (debt->latest.stack)
        debt_pay(debt, debt->latest, &rest);
    waiter_pay_unknown(capture, thread, debt, &rest);
    waiter_write(capture, thread, debt, now);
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

static void note_visit(struct blame *blame, struct thread *thread)
{
    if (!thread->waiter->was_visited)
        ARRAY_PUSH(blame->visited, thread);
    thread->waiter->was_visited = true;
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
    waiter->unlocked_waiting += debt_is_for_lock(debt) ? 0 : amount;
    note_visit(capture->blame, thread);
}

void blame_note_move(struct capture *capture, struct thread *thread)
{
    if (!thread->waiter)
        return;
    note_visit(capture->blame, thread);
    thread->waiter->has_moved = true;
    EACH_DEBT(debt, thread->waiter)
    {
        debt->ended += debt->owed;
        debt->owed = 0;
    }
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
            futex_judge(capture, thread, debt, now);
        else
            peers_judge(capture, thread, debt, now);
        if (debt == waiter->current ? now - debt->opened > WRITE_INTERVAL && debt->charges.count
                                    : !debt->overdue && !debt->undecided)
            waiter_write(capture, thread, debt, MIN(debt->credited_at, now));
    }
    waiter->had_stood_still = !waiter->has_moved;
    waiter->was_visited = waiter->has_moved = false;
    waiter->polled_at = now;
}

static void join_crowd(struct map *crowds, struct waiter *waiter, uint64_t crowd)
{
    const uint64_t left = waiter->crowd;

    if (crowd == left)
        return;
    if (left && map_get(crowds, left) == 1)
        map_remove(crowds, left);
    else if (left)
        map_put(crowds, left, map_get(crowds, left) - 1);
    if (crowd)
        map_put(crowds, crowd, map_get(crowds, crowd) + 1);
    waiter->crowd = crowd;
}

static void find_current_debt(struct blame *blame, const struct thread *thread)
{
    const struct wait *wait = wall_current_wait(thread);
    struct waiter *waiter = thread->waiter;

    waiter->current = NULL;
    EACH_DEBT(debt, waiter)
    if (wait && wait->awaited.kind && is_for(debt, wait))
        waiter->current = debt;
    join_crowd(&blame->crowds, waiter,
               waiter->current && wait->awaited.kind == AWAITS_FUTEX
                   ? futex_crowd_key(thread, &wait->awaited)
                   : 0);
}

ORDER(in_tree_order, struct thread *, COMPARE((*a)->index, (*b)->index))

void blame_poll(struct capture *capture, int64_t now)
{
    struct blame *blame = capture->blame;

    ARRAY_SORT(blame->visited, in_tree_order);
    ARRAY_EACH (thread, blame->visited)
        find_current_debt(blame, *thread);
    ARRAY_EACH (thread, blame->visited)
        judge(capture, *thread, now);
    blame->visited.count = 0;
    if (now >= blame->next_deadlock_poll) {
        deadlocks_poll(capture, now);
        blame->next_deadlock_poll =
            now + MIN(DEADLOCK_PAUSE_A_THREAD * (int64_t)capture->tree->threads.count,
                      LONGEST_DEADLOCK_PAUSE);
    }
    blame->release_serial = releases_serial(capture->releases);
}

void blame_flush(struct capture *capture, struct thread *thread, int64_t now)
{
    struct debt *debt = thread->waiter ? thread->waiter->current : NULL;

    if (debt && debt->charges.count)
        waiter_write(capture, thread, debt, MIN(debt->credited_at, now));
}

void blame_note_return(struct capture *capture, const struct thread *thread, int64_t time)
{
    if (thread->waiter)
        deadlock_withdraw(capture, thread, time);
}

void blame_end_thread(struct capture *capture, struct thread *thread, int64_t time)
{
    if (!thread->waiter)
        return;
    EACH_DEBT(debt, thread->waiter)
    {
        if (debt->wait.awaited.kind == AWAITS_FUTEX)
            futex_take_release(capture, thread, debt, time);
        if (debt->wait.stack)
            close_debt(capture, thread, debt, MIN(time, MAX(debt->credited_at, debt->opened)));
    }
    join_crowd(&capture->blame->crowds, thread->waiter, 0);
    if (thread->waiter->was_visited)
        ARRAY_KEEP(each, capture->blame->visited, *each != thread);
    free(thread->waiter);
    thread->waiter = NULL;
}
