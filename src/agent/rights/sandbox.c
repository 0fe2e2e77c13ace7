/* Before a seccomp filter takes effect, the agent works out what it would do to its calls, and
 * never makes one that might not pass. That costs only the feature which needs the call. */
#include "agent/rights/rights.h"

#include "agent/sampling/perf_request.h"
#include "agent/sampling/timer.h"
#include "wire/system/seccomp_filter.h"

/* Without these no message can be sent safely. If they only fail, the agent gets by. */
#define VITAL_CALLS (CALL_BIT(CLOCK) | CALL_BIT(GETPID) | CALL_BIT(SLEEP) | CALL_BIT(MASK))
#define HIT_CALLS (CALL_BIT(RETURN) | CALL_BIT(THREAD_CLOCK) | CALL_BIT(MASK))
#define PTRACE_CALLS                                                            \
    (CALL_BIT(RESTART) | CALL_BIT(READ) | CALL_BIT(WRITE) | CALL_BIT(SEND_TO) | \
     CALL_BIT(RECEIVE_FROM))
#define FILTER_CALLS (CALL_BIT(FILTER) | CALL_BIT(FILTER_BY_PRCTL))

void sandbox_inherit(const struct session_name *session, unsigned filters)
{
    /* A filter that came from a static or a Go program could do anything. */
    forbidden_calls = session->forbidden;
    if (filters > session->filters)
        forbidden_calls = ALL_CALLS;
}

static call_set judge(const struct sock_fprog *filter)
{
    if (!filter)
        return ALL_CALLS;

    const struct filter_verdict verdict = seccomp_filter_judge(filter);
    call_set forbidden = forbidden_calls | verdict.may_fail | verdict.may_harm;

    if (verdict.may_harm & VITAL_CALLS)
        return ALL_CALLS;
    /* What cannot be given back is not taken. */
    if (forbidden & CALL_BIT(CLOSE))
        forbidden |= CALL_BIT(OPEN) | CALL_BIT(OPEN_TO_WRITE) | CALL_BIT(SOCKET);
    if (forbidden & (CALL_BIT(TIMER_DELETE) | CALL_BIT(TIMER_SET) | CALL_BIT(ACTION) | HIT_CALLS))
        forbidden |= CALL_BIT(TIMER_CREATE);
    /* Timers that run must be stopped now, if a later filter could need that and be too late. */
    if ((forbidden & (CALL_BIT(TIMER_DELETE) | CALL_BIT(ACTION))) &&
        (verdict.may_pass & ~forbidden_calls & FILTER_CALLS))
        forbidden |= CALL_BIT(RETURN);
    /* A second filter can be judged only if this says that one may come. */
    return forbidden & ~(verdict.may_pass & ~forbidden_calls & FILTER_CALLS);
}

uint32_t sandbox_traceable_filters(call_set forbidden)
{
    return forbidden & PTRACE_CALLS ? 0 : (uint32_t)agent.session.filters;
}

void sandbox_report(enum confinement confinement, call_set forbidden)
{
    struct outgoing outgoing;
    struct confinement_message *message =
        thread_has_storage()
            ? message_begin(MESSAGE_CONFINEMENT, sizeof *message, 0, WAIT_IF_FULL, &outgoing)
            : NULL;

    if (!message)
        return;
    message->confinement = confinement;
    message->has_timers = confinement == CONFINED_PARTLY && timers_are_on();
    message->traceable_filters = sandbox_traceable_filters(forbidden);
    message_finish(&outgoing);
    session_ring_doorbell(outgoing.link->header);
}

static void count_filter(int step, call_set forbidden)
{
    agent.session.filters += (uint64_t)step;
    agent.session.forbidden = forbidden;
    environment_update_session();
}

struct unconfined sandbox_prepare(const struct sock_fprog *filter)
{
    const call_set forbidden = judge(filter);

    separate_before_change();

    const struct unconfined before = {agent_link(), forbidden_calls, timers_are_on()};

    count_filter(1, forbidden);
    /* Timers outlast the link, until their next hit. */
    if ((before.link || before.had_timers) && thread_has_storage() && !agent_is_borrowed()) {
        KEEP_ERRNO();

        if (before.had_timers && (forbidden & HIT_CALLS))
            timers_stop();
        sandbox_report(forbidden == ALL_CALLS ? CONFINED_TO_SILENCE : CONFINED_PARTLY, forbidden);
        if (before.had_timers && (forbidden & (CALL_BIT(TIMER_CREATE) | CALL_BIT(SIGNAL_STACK))))
            perf_ask(PERF_FOR_PROCESS);
        if (forbidden == ALL_CALLS)
            agent.link = NULL;
    }
    /* The filter may be for every thread, and one may have just found its call allowed. */
    forbidden_calls |= forbidden & ~CALL_BIT(SLEEP);
    if (before.link && forbidden != before.forbidden && !agent_has_one_thread())
        pause_for(MILLISECOND);
    forbidden_calls = forbidden;
    return before;
}

void sandbox_undo(const struct unconfined *before)
{
    forbidden_calls = before->forbidden;
    count_filter(-1, before->forbidden);
    if (!before->link || !thread_has_storage() || agent_is_borrowed())
        return;

    KEEP_ERRNO();

    agent.link = before->link;
    if (before->had_timers && !timers_are_on())
        timers_start();
    sandbox_report(CONFINED_PARTLY, before->forbidden);
}
