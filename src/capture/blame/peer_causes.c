/* Who will end a wait for a child, a pipe or a socket is known only afterwards. Meanwhile every
 * candidate is charged where it is, and in the end those charges hold whose thread ended it. */
#include "capture/blame/waiter.h"

enum { MOST_CANDIDATES = 64, LONGEST_CHAIN = 16 };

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

void peers_judge(struct capture *capture, struct thread *thread, struct debt *debt, int64_t now)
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
    waiter_pay_unknown(capture, thread, debt, &debt->ended);
    waiter_end_long_wait(capture, thread, debt);
    if (debt->must_decide || debt != thread->waiter->current)
        return;
    debt->still_at = clock_now();
    if (waiter_counts(capture, thread, debt, now))
        charge_candidates(capture, thread, debt, now);
    if (now - debt->opened > WRITE_INTERVAL && debt_has_one_candidate(debt) &&
        !(debt->wait.awaited.flags & (AWAITED_PERHAPS | AWAITED_TIMED)))
        debt_decide(debt, is_anyone, NULL);
}

/* A child that is waited for for certain is to blame even if it has yet to end. */
int64_t peers_settle(struct capture *capture, struct debt *debt, int64_t rest)
{
    const bool is_certain =
        debt->cause == CAUSE_CHILD && !(debt->wait.awaited.flags & AWAITED_PERHAPS);

    debt->undecided += rest;
    if (!debt_decide(debt, has_ended_wait, &(struct verdict){capture->tree, debt}) && is_certain)
        debt_decide(debt, is_anyone, NULL);
    return debt_acquit(debt);
}
