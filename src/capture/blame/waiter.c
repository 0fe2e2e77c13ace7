#include "capture/blame/waiter.h"

#include "capture/blame/awaited.h"
#include "capture/blame/lock_names.h"
#include "capture/stacks/stacks.h"

struct waiter *waiter_of(struct thread *thread)
{
    return thread->waiter ? thread->waiter : (thread->waiter = NEW(struct waiter));
}

bool debt_is_for_lock(const struct debt *debt)
{
    return is_lock_cause(debt->cause) || debt->takes_turns;
}

/* Whether the wait holds anything up. If not, the thread is only waiting for work. */
bool waiter_counts(const struct capture *capture, const struct thread *thread,
                   const struct debt *debt, int64_t now)
{
    if (debt_is_for_lock(debt) || thread->tid == capture->tree->root)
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
void waiter_pay_unknown(struct capture *capture, const struct thread *thread, struct debt *debt,
                        int64_t *amount)
{
    const struct awaited *awaited = &debt->wait.awaited;

    if (*amount > 0 && !(awaited->flags & AWAITED_PERHAPS) && !debt->is_outside)
        debt_pay(debt, unknown_suspect(capture, thread, debt), amount);
    *amount = 0;
}

void waiter_write(struct capture *capture, struct thread *thread, struct debt *debt, int64_t now)
{
    const bool is_idle = !waiter_counts(capture, thread, debt, now);
    const bool has_name = debt->address && (!is_idle || futex_may_be_lock(&debt->wait.awaited));

    debt_write(capture, debt,
               has_name && debt->charges.count ? lock_frame(capture, &capture->blame->lock_frames,
                                                            thread->process, debt->address)
                                               : 0,
               is_idle, now);
}

/* The critical path needs each long wait apart from the next, which may have another cause. */
void waiter_end_long_wait(struct capture *capture, struct thread *thread, struct debt *debt)
{
    if (thread->waiter->has_moved && thread->waiter->had_stood_still && debt->charges.count)
        waiter_write(capture, thread, debt, debt->credited_at);
}

/* Where the thread is now, as far as is known. */
struct charge charge_for(struct capture *capture, struct thread *thread, int64_t amount,
                         int64_t now)
{
    const struct wait *blocked = wall_current_wait(thread);
    const struct wait *wait = blocked ? blocked : wall_latest_sample(thread);
    const struct debt *own = blocked && thread->waiter ? thread->waiter->current : NULL;

    return (struct charge){
        {wait->owner.record > 0 ? wait->owner.record : thread->id,
         wait->stack ? wait->stack : stacks_add_name(capture->stacks, 0, FRAME_UNSAMPLED),
         thread->labels, own && own->is_pooled && !waiter_counts(capture, thread, own, now)},
        .amount = amount};
}
