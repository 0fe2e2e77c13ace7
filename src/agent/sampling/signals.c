/* Keeps the timer's signal out of the program's sight.
 *
 * The agent's handler stays installed and the signal stays unblocked. What the program asks for is
 * kept on the side, reported back to it, and applied to any such signal that is not a timer's. If
 * one arrives while the program believes it blocked, it is blocked for real and sent again, and
 * that thread goes unsampled until the program unblocks it. */
#include "agent/sampling/timer.h"

#include "agent/agent.h"
#include "agent/loader/real.h"

#include <string.h>
#include <ucontext.h>

#define TIMER_BIT (UINT64_C(1) << (TIMER_SIGNAL - 1))

static _Atomic bool hidden;

/* Written to the spare and then switched, since a handler on another thread may be reading. */
static struct sigaction program_actions[2];
static _Atomic unsigned program_action_turn;

static __thread volatile struct {
    bool seems_blocked, really_blocked;
    pid_t revealed_to;
    uint64_t companions; /* as in a mask_belief */
} mask;

static struct sigaction *program_action(void)
{
    return &program_actions[atomic_load(&program_action_turn) % 2];
}

/* Returns the mask as it was, or an empty one if a sandbox is in the way. */
static sigset_t change_real_mask(int how, uint64_t set)
{
    sigset_t old = {0};

    SYSTEM_CALL(MASK, how, &set, &old, sizeof set);
    return old;
}

static void change_real_action(const struct sigaction *action, struct sigaction *old)
{
    if (calls_are_allowed(CALL_BIT(ACTION)))
        real.sigaction(TIMER_SIGNAL, action, old);
}

static uint64_t bits_of(const sigset_t *set)
{
    const uint64_t unblockable = 1 << (SIGKILL - 1) | 1 << (SIGSTOP - 1) | 1 << (TIMER_SIGNAL - 1);
    uint64_t bits;

    memcpy(&bits, set, sizeof bits);
    return bits & ~unblockable;
}

/* siglongjmp, setcontext and a handler's return restore a mask without a word to the agent. */
static void notice_restored_mask(const sigset_t *real_mask)
{
    if (mask.really_blocked && !timer_signal_is_in(real_mask)) {
        mask.really_blocked = false;
        timer_arm();
    }
    if (mask.companions && !(mask.companions & bits_of(real_mask)) && !mask.really_blocked)
        mask.seems_blocked = false;
    mask.companions = mask.seems_blocked ? mask.companions : 0;
}

static void look_at_real_mask(void)
{
    if (!mask.companions)
        return;

    const sigset_t current = change_real_mask(SIG_BLOCK, 0);

    notice_restored_mask(&current);
}

static void send_again(siginfo_t *info)
{
    const long process = SYSTEM_CALL(GETPID), self = SYSTEM_CALL(GETTID);

    if (info->si_code == SI_TKILL)
        SYSTEM_CALL(QUEUE_TO_THREAD, process, self, TIMER_SIGNAL, info);
    else if (SYSTEM_CALL(QUEUE, self, TIMER_SIGNAL, info) != 0)
        SYSTEM_CALL(KILL, process, TIMER_SIGNAL);
}

/* A deleted timer's last hit stays pending, and would displace a real signal. Returns whether it
 * was such a signal that it took instead. */
static bool take_last_hit(siginfo_t *pending)
{
    const uint64_t only = TIMER_BIT;
    const struct timespec no_time = {0};

    return SYSTEM_CALL(TAKE_SIGNAL, &only, pending, &no_time, sizeof only) > 0 &&
           !timer_is_source(pending);
}

void timer_signal_drop_last_hit(void)
{
    siginfo_t pending;

    if (take_last_hit(&pending))
        send_again(&pending);
}

static void send_again_blocked(siginfo_t *info, ucontext_t *context)
{
    siginfo_t pending;

    timer_disarm();
    mask.really_blocked = true;
    sigaddset(&context->uc_sigmask, TIMER_SIGNAL);

    const bool took_real_one = take_last_hit(&pending);

    send_again(info);
    if (took_real_one)
        send_again(&pending);
    directed_signal_recover(NULL);
}

static void set_program_action(const struct sigaction *action);

static void run_program_handler(siginfo_t *info, ucontext_t *context)
{
    const struct sigaction action = *program_action();

    if (!action_has_handler(&action))
        return;
    if (action.sa_flags & SA_RESETHAND)
        set_program_action(&(struct sigaction){.sa_handler = SIG_DFL});
    change_real_mask(
        SIG_SETMASK,
        bits_of(&action.sa_mask) | bits_of(&context->uc_sigmask) |
            (action.sa_flags & SA_NODEFER && !timer_signal_is_in(&action.sa_mask) ? 0 : TIMER_BIT));
    if (action.sa_flags & SA_SIGINFO)
        action.sa_sigaction(TIMER_SIGNAL, info, context);
    else
        action.sa_handler(TIMER_SIGNAL);
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    KEEP_ERRNO();

    (void)number;
    if (timer_sample(info, context))
        return;
    directed_signal_forget();
    notice_restored_mask(&((ucontext_t *)context)->uc_sigmask);
    /* Go sets its masks by raw system call, so what the agent last saw of them means nothing. */
    if (mask.seems_blocked && !mask.really_blocked && !agent.has_go_runtime)
        send_again_blocked(info, context);
    else
        run_program_handler(info, context);
}

static void install_handler(void)
{
    const struct sigaction *program = program_action();
    const bool restarts = !action_has_handler(program) || (program->sa_flags & SA_RESTART);
    struct sigaction action = {.sa_sigaction = on_signal,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK | (restarts ? SA_RESTART : 0)};

    sigfillset(&action.sa_mask);
    sigdelset(&action.sa_mask, SIGSYS); /* A sandbox may emulate the agent's calls. */
    change_real_action(&action, NULL);
}

static void set_program_action(const struct sigaction *action)
{
    program_actions[(atomic_load(&program_action_turn) + 1) % 2] = *action;
    atomic_fetch_add(&program_action_turn, 1);
    install_handler();
}

void timer_signal_hide(void)
{
    struct sigaction current = {0};

    change_real_action(NULL, &current);
    if (current.sa_sigaction != on_signal)
        set_program_action(&current);
    hidden = true;
}

/* Either action that is no handler also discards the hits that are pending. */
void timer_signal_give_back(void)
{
    if (timer_signal_has_handler())
        return;
    change_real_action(program_action(), NULL);
    timer_signal_reveal();
    hidden = false;
}

void timer_signal_hide_in_thread(bool seems_blocked)
{
    const sigset_t before = change_real_mask(SIG_BLOCK, 0);

    mask.seems_blocked = seems_blocked || timer_signal_is_in(&before);
    mask.really_blocked = false;
    if (timer_signal_is_in(&before))
        change_real_mask(SIG_UNBLOCK, TIMER_BIT);
}

struct mask_belief timer_signal_enter_handler(const ucontext_t *context, bool seems_blocked)
{
    notice_restored_mask(&context->uc_sigmask);

    const struct mask_belief before = {mask.seems_blocked, mask.companions};

    mask.seems_blocked |= seems_blocked;

    const sigset_t during = change_real_mask(SIG_UNBLOCK, TIMER_BIT);

    if (seems_blocked && !before.seems_blocked)
        mask.companions = bits_of(&during) & ~bits_of(&context->uc_sigmask);
    return before;
}

void timer_signal_leave_handler(ucontext_t *context, struct mask_belief before)
{
    mask.seems_blocked = before.seems_blocked;
    mask.companions = before.companions;
    if (mask.really_blocked && before.seems_blocked)
        sigaddset(&context->uc_sigmask, TIMER_SIGNAL);
    else
        notice_restored_mask(&context->uc_sigmask);
}

bool timer_signal_is_hidden(void)
{
    return hidden;
}

bool timer_signal_is_really_blocked(void)
{
    return mask.really_blocked;
}

bool timer_signal_has_handler(void)
{
    return action_has_handler(program_action());
}

bool timer_signal_seems_blocked(void)
{
    return mask.seems_blocked;
}

void timer_signal_believe(bool is_blocked)
{
    mask.seems_blocked = is_blocked;
}

void timer_signal_reveal(void)
{
    if (!hidden || !thread_has_storage())
        return;
    if (agent_is_borrowed()) {
        const pid_t self = (pid_t)SYSTEM_CALL(GETPID);

        if (mask.revealed_to == self)
            return;
        mask.revealed_to = self;
    } else {
        look_at_real_mask();
    }
    if (mask.seems_blocked)
        change_real_mask(SIG_BLOCK, TIMER_BIT);
    if (program_action()->sa_handler == SIG_IGN)
        change_real_action(program_action(), NULL);
}

void timer_signal_conceal(void)
{
    if (!hidden || !thread_has_storage() || agent_is_borrowed())
        return;
    if (program_action()->sa_handler == SIG_IGN)
        install_handler();
    if (mask.seems_blocked && !mask.really_blocked)
        change_real_mask(SIG_UNBLOCK, TIMER_BIT);
}

/* A vfork child has no timer, and must not change its parent's records: it gets the real thing. */
static bool is_hidden_here(void)
{
    if (hidden && (!thread_has_storage() || agent_is_borrowed())) {
        timer_signal_reveal();
        return false;
    }
    return hidden;
}

static int change_mask(__typeof__(sigprocmask) *change, int how, const sigset_t *set, sigset_t *old)
{
    sigset_t allowed, before;

    if (!is_hidden_here())
        return change(how, set, old);
    look_at_real_mask();

    const bool seemed_blocked = mask.seems_blocked, was_really_blocked = mask.really_blocked;

    if (set) {
        const bool named = sigismember(set, TIMER_SIGNAL);

        allowed = *set;
        if (how != SIG_BLOCK)
            mask.companions &= how == SIG_SETMASK ? bits_of(set) : ~bits_of(set);
        if (how == SIG_SETMASK || (named && (how == SIG_BLOCK || how == SIG_UNBLOCK)))
            mask.seems_blocked = named && how != SIG_UNBLOCK;
        if (how != SIG_UNBLOCK && !was_really_blocked)
            sigdelset(&allowed, TIMER_SIGNAL);
    }
    old = old ? old : &before;

    const int result = change(how, set ? &allowed : NULL, old);
    KEEP_ERRNO();

    if (result == 0) {
        if (set && mask.seems_blocked != seemed_blocked)
            mask.companions = seemed_blocked ? 0 : bits_of(&allowed) & ~bits_of(old);
        (seemed_blocked ? sigaddset : sigdelset)(old, TIMER_SIGNAL);
    }
    if (was_really_blocked && !mask.seems_blocked) {
        mask.really_blocked = false;
        timer_arm();
    }
    return result;
}

EXPORT int sigprocmask(int how, const sigset_t *set, sigset_t *old)
{
    return change_mask(REAL(sigprocmask), how, set, old);
}

EXPORT int pthread_sigmask(int how, const sigset_t *set, sigset_t *old)
{
    return change_mask(REAL(pthread_sigmask), how, set, old);
}

static int change_action(int number, const struct sigaction *action, struct sigaction *old)
{
    if (number != TIMER_SIGNAL)
        return handlers_change(number, action, old);
    if (!hidden || !calls_are_allowed(CALL_BIT(ACTION)))
        return REAL(sigaction)(number, action, old);

    const struct sigaction before = *program_action();

    if (!is_hidden_here())
        real.sigaction(number, action, NULL);
    else if (action)
        set_program_action(action);
    if (old)
        *old = before;
    return 0;
}

EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    return change_action(number, action, old);
}

static sighandler_t change_handler(__typeof__(signal) *change, int number, sighandler_t handler,
                                   int flags)
{
    struct sigaction old;

    if (!hidden || number != TIMER_SIGNAL || handler == SIG_ERR ||
        !calls_are_allowed(CALL_BIT(ACTION)))
        return handlers_unwrap(number, change(number, handler));
    change_action(number, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, &old);
    return old.sa_handler;
}

EXPORT sighandler_t signal(int number, sighandler_t handler)
{
    return change_handler(REAL(signal), number, handler, SA_RESTART);
}

EXPORT sighandler_t sysv_signal(int number, sighandler_t handler)
{
    return change_handler(REAL(sysv_signal), number, handler, (int)(SA_RESETHAND | SA_NODEFER));
}

/* What `signal` becomes in a program compiled as strict ISO C. */
EXPORT sighandler_t __sysv_signal(int number, sighandler_t handler)
    __attribute__((alias("sysv_signal")));
