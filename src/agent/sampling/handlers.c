/* The program's handlers for other signals, where they would hold the timer's signal back: by their
 * mask, or by running on an alternate stack, which is often sized for one signal.
 *
 * A hit that is held back hides the handler's time, and makes the kernel drop a real SIGURG. So
 * such a handler is entered through the agent, which lets hits in wherever there is room. */
#include "agent/agent.h"
#include "agent/loader/real.h"
#include "agent/sampling/timer.h"

/* For the handler, and for a sample on top of it. */
enum { AMPLE_ROOM = 32 << 10, FARTHEST_CONTEXT = 4096 };

typedef void signal_handler(int number, siginfo_t *info, void *context);

static struct wrapped {
    signal_handler *_Atomic handler;
    _Atomic bool takes_info, blocks_timer_signal;
} wrapped[NSIG];

static _Atomic bool any_asks_for_stack;

static bool has_room(const ucontext_t *context)
{
    const uintptr_t left = (uintptr_t)context - (uintptr_t)context->uc_stack.ss_sp;

    return left >= context->uc_stack.ss_size || left >= AMPLE_ROOM;
}

__attribute__((noinline)) static void run_sampled(int number, siginfo_t *info, void *context)
{
    const struct mask_belief before =
        timer_signal_enter_handler(context, wrapped[number].blocks_timer_signal);

    wrapped[number].handler(number, info, context);
    timer_signal_leave_handler(context, before);
}

__attribute__((noinline)) static void run_without_timer(int number, siginfo_t *info, void *context)
{
    const bool had_timer = timer_disarm();

    if (had_timer)
        timer_signal_drop_last_hit();
    wrapped[number].handler(number, info, context);
    if (had_timer && !timer_signal_is_really_blocked())
        timer_arm();
}

/* Each way on is a jump. A crash handler prints its stack, so that one never gains a frame. A
 * handler that chains to the one it replaced may call this with no context at all. */
static void enter_handler(int number, siginfo_t *info, void *context)
{
    const bool is_from_kernel =
        (uintptr_t)context - (uintptr_t)__builtin_frame_address(0) < FARTHEST_CONTEXT;

    if (is_from_kernel && timer_signal_is_hidden() && thread_has_storage() &&
        !timer_signal_is_in(&((ucontext_t *)context)->uc_sigmask)) {
        const bool is_plain = !is_crash_signal(number) && !agent.has_go_runtime;

        if (is_plain && has_room(context))
            return run_sampled(number, info, context);
        if (is_plain && timer_signal_has_handler())
            return run_without_timer(number, info, context);
        timer_note_hold(context);
    }
    wrapped[number].handler(number, info, context);
}

bool handlers_ask_for_stack(void)
{
    return any_asks_for_stack || timer_signal_has_handler();
}

sighandler_t handlers_unwrap(int number, sighandler_t handler)
{
    return (uintptr_t)handler == (uintptr_t)enter_handler
               ? (sighandler_t)(uintptr_t)wrapped[number].handler
               : handler;
}

int handlers_change(int number, const struct sigaction *action, struct sigaction *old)
{
    if (number <= 0 || number >= NSIG)
        return REAL(sigaction)(number, action, old);

    const struct wrapped before = wrapped[number];
    struct sigaction changed;

    if (action && timer_signal_is_hidden() && action_has_handler(action) &&
        action->sa_sigaction != enter_handler &&
        ((action->sa_flags & SA_ONSTACK) || timer_signal_is_in(&action->sa_mask)) &&
        !agent_is_borrowed()) {
        wrapped[number].takes_info = action->sa_flags & SA_SIGINFO;
        wrapped[number].blocks_timer_signal = timer_signal_is_in(&action->sa_mask);
        wrapped[number].handler = action->sa_sigaction;
        if (action->sa_flags & SA_ONSTACK)
            any_asks_for_stack = true;
        changed = *action;
        changed.sa_sigaction = enter_handler;
        changed.sa_flags |= SA_SIGINFO;
        sigaddset(&changed.sa_mask, TIMER_SIGNAL);
        action = &changed;
    }
    if (REAL(sigaction)(number, action, old) != 0)
        return -1;
    if (old && old->sa_sigaction == enter_handler) {
        old->sa_sigaction = before.handler;
        old->sa_flags &= before.takes_info ? ~0 : ~SA_SIGINFO;
        if (!before.blocks_timer_signal)
            sigdelset(&old->sa_mask, TIMER_SIGNAL);
    }
    return 0;
}
