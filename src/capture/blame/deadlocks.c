/* Threads are read one by one, so a cycle among holders can be made of different moments. It is
 * believed only if it is read a second time and none of its threads has run since well before. A
 * program may unlock another thread's mutex, so a cycle that breaks later is withdrawn. */
#include "capture/blame/awaited.h"
#include "capture/blame/lock_names.h"
#include "capture/blame/waiter.h"
#include "capture/sources/thread_poller.h"

#define SHORTEST_STANDSTILL (100 * MILLISECOND)
#define REPEAT_INTERVAL (2 * SECOND)
/* A signal's handler may run in a thread that is deadlocked, as may its death. */
#define LONGEST_HANDLER (50 * MILLISECOND)

enum { LONGEST_CYCLE = 64 };

static bool stands_still(const struct thread *thread, int64_t now)
{
    const struct waiter *waiter = thread ? thread->waiter : NULL;

    return waiter && waiter->current && waiter->holder && !thread->gone_at &&
           waiter->current->wait.awaited.kind == AWAITS_FUTEX &&
           !(waiter->current->wait.awaited.flags & (AWAITED_TIMED | AWAITED_GIL)) &&
           now - MAX(thread->idle_since, waiter->deadlock.withdrawn_at) >= SHORTEST_STANDSTILL;
}

static size_t find_cycle(const struct tree *tree, struct thread *first, int64_t now,
                         struct thread *members[LONGEST_CYCLE])
{
    size_t count = 0;

    for (struct thread *thread = first; count < LONGEST_CYCLE && stands_still(thread, now);) {
        members[count++] = thread;
        if ((thread = tree_thread(tree, thread->waiter->holder)) == first)
            return count;
    }
    return 0;
}

/* Some programs lock a mutex twice on purpose, for another thread to unlock. */
static bool may_be_let_go(const struct thread *thread)
{
    ARRAY_EACH (other, thread->process->threads) {
        const struct wait *wait = wall_current_wait(*other);

        if (!wait || wait->awaited.kind != AWAITS_FUTEX || wait->awaited.flags & AWAITED_TIMED)
            return true;
    }
    return false;
}

static bool is_still_held(struct capture *capture, struct thread *thread, const struct wait *wait,
                          pid_t holder)
{
    const struct thread *found = futex_holding(capture, thread, &wait->awaited).holder;

    return found && found->tid == holder;
}

static bool is_proved(struct capture *capture, struct thread *const *members, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!is_still_held(capture, members[i], &members[i]->waiter->current->wait,
                           members[i]->waiter->holder))
            return false;
    for (size_t i = 0; i < count; i++)
        if (!thread_is_where_it_was(members[i]))
            return false;
    return count > 1 || !may_be_let_go(members[0]);
}

static void write_cycle(struct capture *capture, struct thread *const *members, size_t count,
                        int64_t now)
{
    const int64_t known = members[0]->waiter->deadlock.cycle;
    const int64_t cycle = known ? known : ++capture->blame->last_cycle;
    int64_t since = capture->origin;

    for (size_t i = 0; i < count; i++)
        since = MAX(since, known ? members[i]->waiter->deadlock.since : members[i]->idle_since);
    for (size_t i = 0; i < count; i++) {
        struct waiter *waiter = members[i]->waiter;
        const struct debt *debt = waiter->current;
        const int64_t lock = debt->address ? lock_frame(capture, &capture->blame->lock_frames,
                                                        members[i]->process, debt->address)
                                           : 0;

        waiter->deadlock = (struct deadlock){
            cycle, waiter->holder, debt->wait, members[i]->schedule.run, since, now};
        capture_add(
            capture,
            (struct record){RECORD_DEADLOCK, now,
                            .deadlock = {cycle, members[i]->id, debt->wait.stack, debt->cause, lock,
                                         members[(i + 1) % count]->id, since - capture->origin}});
    }
}

void deadlock_withdraw(struct capture *capture, const struct thread *thread, int64_t now)
{
    const int64_t cycle = thread->waiter->deadlock.cycle;

    if (!cycle)
        return;
    capture_add(capture, (struct record){RECORD_DEADLOCK, now, .deadlock = {cycle}});
    ARRAY_EACH (each, capture->tree->threads)
        if ((*each)->waiter && (*each)->waiter->deadlock.cycle == cycle)
            (*each)->waiter->deadlock = (struct deadlock){.withdrawn_at = now};
}

static bool has_escaped(struct capture *capture, struct thread *thread)
{
    const struct deadlock *deadlock = &thread->waiter->deadlock;
    const struct wait *wait = wall_current_wait(thread);
    uint32_t word;

    if (wait && wait->stack == deadlock->wait.stack)
        return false;
    if (thread->schedule.run - deadlock->run > LONGEST_HANDLER ||
        (wait && wait->state != STATE_STOPPED && wait->state != STATE_OTHER &&
         wait->state != STATE_IO))
        return true;
    /* The memory of a process that is dying cannot be read. */
    return tree_thread(capture->tree, deadlock->holder) &&
           !is_still_held(capture, thread, &deadlock->wait, deadlock->holder) &&
           process_read_memory(thread->tid, deadlock->wait.awaited.key, &word, sizeof word) > 0;
}

void deadlocks_poll(struct capture *capture, int64_t now)
{
    struct thread *members[LONGEST_CYCLE];

    ARRAY_EACH (each, capture->tree->threads) {
        const struct waiter *waiter = (*each)->waiter;

        if (!waiter)
            continue;
        if (waiter->deadlock.cycle && !(*each)->gone_at && has_escaped(capture, *each))
            deadlock_withdraw(capture, *each, now);
        if (waiter->deadlock.cycle && now - waiter->deadlock.written_at < REPEAT_INTERVAL)
            continue;

        const size_t count = find_cycle(capture->tree, *each, now, members);

        if (count && is_proved(capture, members, count))
            write_cycle(capture, members, count, now);
    }
}
