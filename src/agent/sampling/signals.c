/* Keeps the timer's signal out of the program's sight.
 *
 * The agent's handler stays installed and the signal stays unblocked. What the program asks for is
 * kept on the side, reported back to it, and applied to any such signal that is not a timer's. If
 * one arrives while the program believes it blocked, it is blocked for real and sent again, and
 * that thread goes unsampled until the program unblocks it. */
#include "agent/sampling/timer.h"

#include "agent/agent.h"
#include "agent/real.h"

#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>

static _Atomic bool hidden;

/* Written to the spare and then switched, since a handler on another thread may be reading. */
static struct sigaction program_actions[2];
static _Atomic unsigned program_action_turn;

/* Signals whose handlers run on an alternate stack, to whose masks the timer's signal was added. */
static _Atomic uint64_t widened_masks;

static __thread volatile struct {
    bool seems_blocked, really_blocked;
    pid_t revealed_to;
    uint64_t companions; /* signals that were blocked, for real, together with the timer's */
} mask __attribute__((tls_model("initial-exec")));

static struct sigaction *program_action(void)
{
    return &program_actions[atomic_load(&program_action_turn) % 2];
}

static bool has_handler(const struct sigaction *action)
{
    return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

static void change_real_mask(int how, sigset_t *old)
{
    sigset_t only;

    sigemptyset(&only);
    sigaddset(&only, TIMER_SIGNAL);
    real.pthread_sigmask(how, &only, old);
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
    if (mask.companions && !(mask.companions & bits_of(real_mask)) && !mask.really_blocked)
        mask.seems_blocked = false;
    mask.companions = mask.seems_blocked ? mask.companions : 0;
}

static void look_at_real_mask(void)
{
    sigset_t current;

    if (mask.companions && real.pthread_sigmask(SIG_BLOCK, NULL, &current) == 0)
        notice_restored_mask(&current);
}

static void send_again(siginfo_t *info)
{
    if (info->si_code == SI_TKILL)
        syscall(SYS_rt_tgsigqueueinfo, (long)getpid(), (long)gettid(), (long)TIMER_SIGNAL, info);
    else if (syscall(SYS_rt_sigqueueinfo, (long)gettid(), (long)TIMER_SIGNAL, info) != 0)
        kill(getpid(), TIMER_SIGNAL);
}

/* A deleted timer's last hit stays pending, and would displace the signal. */
static void send_again_blocked(siginfo_t *info, ucontext_t *context)
{
    const uint64_t only = UINT64_C(1) << (TIMER_SIGNAL - 1);
    siginfo_t pending;

    timer_disarm();
    mask.really_blocked = true;
    sigaddset(&context->uc_sigmask, TIMER_SIGNAL);

    const bool took_real_one =
        syscall(SYS_rt_sigtimedwait, &only, &pending, &(struct timespec){0}, sizeof only) > 0 &&
        !timer_is_source(&pending);

    send_again(info);
    if (took_real_one)
        send_again(&pending);
    directed_signal_recover(NULL);
}

static void set_program_action(const struct sigaction *action);

static void run_program_handler(siginfo_t *info, ucontext_t *context)
{
    const struct sigaction action = *program_action();
    sigset_t during = action.sa_mask;

    if (!has_handler(&action))
        return;
    if (action.sa_flags & SA_RESETHAND)
        set_program_action(&(struct sigaction){.sa_handler = SIG_DFL});
    for (int number = 1; number < NSIG; number++)
        if (sigismember(&context->uc_sigmask, number) == 1)
            sigaddset(&during, number);
    if (!(action.sa_flags & SA_NODEFER))
        sigaddset(&during, TIMER_SIGNAL);
    real.pthread_sigmask(SIG_SETMASK, &during, NULL);
    if (action.sa_flags & SA_SIGINFO)
        action.sa_sigaction(TIMER_SIGNAL, info, context);
    else
        action.sa_handler(TIMER_SIGNAL);
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    KEEP_ERRNO();

    (void)number;
    if (timer_sample(info, context)) {
        directed_signal_recover(context);
        return;
    }
    directed_signal_forget();
    notice_restored_mask(&((ucontext_t *)context)->uc_sigmask);
    /* Go sets its masks by raw system call, so what the agent last saw of them means nothing. */
    if (mask.seems_blocked && !mask.really_blocked && !agent.has_go_runtime)
        send_again_blocked(info, context);
    else
        run_program_handler(info, context);
}

static void install_handler(struct sigaction *old)
{
    const struct sigaction *program = program_action();
    const bool restarts = !has_handler(program) || (program->sa_flags & SA_RESTART);
    struct sigaction action = {.sa_sigaction = on_signal,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK | (restarts ? SA_RESTART : 0)};

    sigfillset(&action.sa_mask);
    sigdelset(&action.sa_mask, SIGSYS); /* A sandbox may emulate the agent's calls. */
    real.sigaction(TIMER_SIGNAL, &action, old);
}

static void set_program_action(const struct sigaction *action)
{
    program_actions[(atomic_load(&program_action_turn) + 1) % 2] = *action;
    atomic_fetch_add(&program_action_turn, 1);
    install_handler(NULL);
}

void timer_signal_hide(void)
{
    struct sigaction current;

    if (real.sigaction(TIMER_SIGNAL, NULL, &current) == 0 && current.sa_sigaction != on_signal)
        set_program_action(&current);
    hidden = true;
}

void timer_signal_hide_in_thread(bool seems_blocked)
{
    sigset_t before;

    real.pthread_sigmask(SIG_BLOCK, NULL, &before);
    mask.seems_blocked = seems_blocked || sigismember(&before, TIMER_SIGNAL);
    mask.really_blocked = false;
    if (sigismember(&before, TIMER_SIGNAL))
        change_real_mask(SIG_UNBLOCK, NULL);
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
    return has_handler(program_action());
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
    if (!hidden)
        return;
    if (agent_is_borrowed()) {
        if (mask.revealed_to == getpid())
            return;
        mask.revealed_to = getpid();
    } else {
        look_at_real_mask();
    }
    if (mask.seems_blocked)
        change_real_mask(SIG_BLOCK, NULL);
    if (program_action()->sa_handler == SIG_IGN)
        real.sigaction(TIMER_SIGNAL, program_action(), NULL);
}

void timer_signal_conceal(void)
{
    if (!hidden || agent_is_borrowed())
        return;
    if (program_action()->sa_handler == SIG_IGN)
        install_handler(NULL);
    if (mask.seems_blocked && !mask.really_blocked)
        change_real_mask(SIG_UNBLOCK, NULL);
}

/* A vfork child has no timer, and must not change its parent's records: it gets the real thing. */
static bool is_hidden_here(void)
{
    if (hidden && agent_is_borrowed()) {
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
        mask.companions = 0;
        if (how == SIG_SETMASK || (named && (how == SIG_BLOCK || how == SIG_UNBLOCK)))
            mask.seems_blocked = named && how != SIG_UNBLOCK;
        if (how != SIG_UNBLOCK && !was_really_blocked)
            sigdelset(&allowed, TIMER_SIGNAL);
    }
    old = old ? old : &before;

    const int result = change(how, set ? &allowed : NULL, old);
    KEEP_ERRNO();

    if (result == 0) {
        if (set && mask.seems_blocked && !seemed_blocked)
            mask.companions = bits_of(&allowed) & ~bits_of(old);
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

/* An alternate stack is often sized for one signal, so no sample may land on top of that. */
static int change_other_action(int number, const struct sigaction *action, struct sigaction *old)
{
    const uint64_t bit = UINT64_C(1) << ((unsigned)number - 1) % 64;
    const bool was_widened = atomic_load(&widened_masks) & bit;
    const bool widen = action && has_handler(action) && (action->sa_flags & SA_ONSTACK) &&
                       !sigismember(&action->sa_mask, TIMER_SIGNAL);
    struct sigaction widened;

    if (widen) {
        widened = *action;
        sigaddset(&widened.sa_mask, TIMER_SIGNAL);
    }
    if (real.sigaction(number, widen ? &widened : action, old) != 0)
        return -1;
    if (old && was_widened)
        sigdelset(&old->sa_mask, TIMER_SIGNAL);
    if (action && widen != was_widened && !agent_is_borrowed())
        atomic_fetch_xor(&widened_masks, bit);
    return 0;
}

static int change_action(int number, const struct sigaction *action, struct sigaction *old)
{
    if (!hidden)
        return REAL(sigaction)(number, action, old);
    if (number != TIMER_SIGNAL)
        return change_other_action(number, action, old);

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

    if (!hidden || number != TIMER_SIGNAL || handler == SIG_ERR)
        return change(number, handler);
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
