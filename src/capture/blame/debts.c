#include "capture/blame/debts.h"

/* Past this, a new stack is charged to an older one of the same thread. */
enum { MOST_CHARGES = 512 };

void debt_charge(struct debt *debt, struct charge charge)
{
    const bool is_full = debt->charges.count >= MOST_CHARGES;
    struct charge *similar = NULL;

    if (charge.amount <= 0)
        return;
    ARRAY_EACH (known, debt->charges) {
        if (known->candidate != charge.candidate ||
            known->suspect.is_idle != charge.suspect.is_idle ||
            known->suspect.thread != charge.suspect.thread)
            continue;
        if (memcmp(&known->suspect, &charge.suspect, sizeof charge.suspect) == 0) {
            known->amount += charge.amount;
            return;
        }
        similar = !similar || known->amount < similar->amount ? known : similar;
    }
    if (is_full && similar) {
        /* In proportion to their weights, so that no stack gains on average. */
        similar->amount += charge.amount;
        if ((int64_t)(hash_mix((uint64_t)debt->credited) % (uint64_t)similar->amount) <
            charge.amount)
            similar->suspect = charge.suspect;
    } else {
        ARRAY_PUSH(debt->charges, charge);
    }
}

void debt_pay(struct debt *debt, struct suspect suspect, int64_t *amount)
{
    debt_charge(debt, (struct charge){suspect, .amount = *amount});
    *amount = MIN(*amount, 0); /* The wall account can take time back. */
}

int64_t debt_acquit(struct debt *debt)
{
    const int64_t undecided = debt->undecided;
    size_t kept = 0;

    ARRAY_EACH (charge, debt->charges)
        if (!charge->candidate)
            debt->charges.items[kept++] = *charge;
    debt->charges.count = kept;
    debt->undecided = 0;
    return undecided;
}

bool debt_decide(struct debt *debt, bool (*has_ended_it)(void *context, pid_t candidate),
                 void *context)
{
    int64_t sum = 0;

    ARRAY_EACH (charge, debt->charges)
        sum += charge->candidate && has_ended_it(context, charge->candidate) ? charge->amount : 0;
    if (!sum)
        return false;
    ARRAY_EACH (charge, debt->charges)
        if (charge->candidate && has_ended_it(context, charge->candidate)) {
            charge->amount = (int64_t)((__int128_t)charge->amount * debt->undecided / sum);
            charge->candidate = 0;
        }
    debt_acquit(debt);
    return true;
}

bool debt_has_one_candidate(const struct debt *debt)
{
    pid_t only = 0;

    ARRAY_EACH (charge, debt->charges) {
        if (only && charge->candidate && charge->candidate != only)
            return false;
        only = only ? only : charge->candidate;
    }
    return only;
}

static int by_thread(const void *a, const void *b)
{
    return COMPARE(((const struct charge *)a)->suspect.thread,
                   ((const struct charge *)b)->suspect.thread);
}

/* The thread that ended the wait, or else the one with most of the time. */
static int64_t find_waker(struct debt *debt, int64_t *total)
{
    int64_t thread = 0, sum = 0, best = 0, most = 0;

    ARRAY_SORT(debt->charges, by_thread);
    ARRAY_EACH (charge, debt->charges) {
        const int64_t amount = charge->candidate ? 0 : charge->amount;

        sum = (charge->suspect.thread == thread ? sum : 0) + amount;
        thread = charge->suspect.thread;
        best = sum > most ? thread : best;
        most = MAX(most, sum);
        *total += amount;
    }
    return debt->latest.thread && debt->latest.thread != debt->waiter ? debt->latest.thread : best;
}

/* The end of a child is on record already. */
static void write_wake(struct capture *capture, struct debt *debt, int64_t now)
{
    const int64_t duration = now - debt->opened;
    int64_t total = 0;
    const int64_t waker = find_waker(debt, &total);

    if (debt->cause != CAUSE_CHILD && duration > 0 && total > duration / 2)
        capture_add(capture,
                    (struct record){RECORD_WAKE, now, .wake = {debt->waiter, waker, duration}});
}

void debt_write(struct capture *capture, struct debt *debt, int64_t lock, bool is_idle, int64_t now)
{
    size_t kept = 0;

    debt->credited = MAX(debt->owed + debt->ended + debt->overdue + debt->undecided, 0);
    write_wake(capture, debt, now - debt->credited);
    ARRAY_EACH (charge, debt->charges) {
        const struct suspect *by = &charge->suspect;

        if (charge->candidate)
            debt->charges.items[kept++] = *charge;
        else
            capture_add(
                capture,
                (struct record){RECORD_BLAME, now,
                                .blame = {by->thread, by->stack, by->labels, debt->cause,
                                          charge->amount,
                                          MAX(charge->amount / capture->wall_period, 1), lock,
                                          debt->waiter, debt->wait.stack, is_idle || by->is_idle}});
    }
    debt->charges.count = kept;
    debt->needed = MIN(debt->needed, debt->credited);
    debt->opened = now - debt->credited;
}
