/* The arithmetic of blame. A thread's time in one wait is a debt, which is charged to suspects as
 * evidence comes in. It reads no clock and no file itself. */
#ifndef VIGIL_CAPTURE_BLAME_DEBTS_H
#define VIGIL_CAPTURE_BLAME_DEBTS_H

#include "capture/blame/releases.h"

struct charge {
    struct suspect suspect;
    pid_t candidate; /* If not 0, it holds only if that thread turns out to have ended the wait. */
    int64_t amount;
};

struct debt {
    struct wait wait;
    int64_t waiter; /* a thread's or a task's record */
    enum wait_cause cause;
    uint64_t address; /* of the lock as a whole, or 0 */

    /* Time that has not been charged: of the wait in progress, of waits that ended by this visit,
     * and of those that had ended by the last. News of a release can take a round. */
    int64_t owed, ended, overdue;
    int64_t undecided; /* what the candidates' charges stand for */
    ARRAY(struct charge) charges;

    struct suspect latest; /* takes the rest of the wait in progress */
    int64_t holder;        /* a thread that held the lock with an unknown stack, or 0 */
    int64_t release_serial, released_at, still_at;
    bool is_pooled, takes_turns, must_decide, is_outside;

    /* Since it was last written. `needed` is the part in which another thread awaited this one. */
    int64_t opened, credited, needed, credited_at;
};

void debt_charge(struct debt *debt, struct charge charge);
/* Charges all of `*amount`, and zeroes it. */
void debt_pay(struct debt *debt, struct suspect suspect, int64_t *amount);
/* Shares the undecided time among the charges of the candidates that `has_ended_it`. False, with
 * nothing changed, if there is none. */
bool debt_decide(struct debt *debt, bool (*has_ended_it)(void *context, pid_t candidate),
                 void *context);
/* Drops the candidates, and returns the time that they stood for. */
int64_t debt_acquit(struct debt *debt);
/* Whether the candidates' charges all name one candidate. */
bool debt_has_one_candidate(const struct debt *debt);

/* Records the charges that are certain. `is_idle` is as in a blame_record. */
void debt_write(struct capture *capture, struct debt *debt, int64_t lock, bool is_idle,
                int64_t now);

#endif
