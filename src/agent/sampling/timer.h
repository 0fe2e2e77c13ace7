/* The timer engine: a CPU-time timer for each thread, on a signal that the program cannot see. */
#ifndef VIGIL_AGENT_SAMPLING_TIMER_H
#define VIGIL_AGENT_SAMPLING_TIMER_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

/* Ignored by default, so a stray one is harmless. */
#define TIMER_SIGNAL SIGURG

static inline bool timer_signal_is_in(const sigset_t *set)
{
    return *(const unsigned long *)set >> (TIMER_SIGNAL - 1) & 1;
}

static inline bool action_has_handler(const struct sigaction *action)
{
    return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

#pragma GCC visibility push(hidden)

/* timer.c */
/* False where a sandbox rules them out. */
bool timers_can_start(void);
void timers_start(void);
bool timers_are_on(void);
/* In every thread. When it returns, none is taking a sample. */
void timers_stop(void);
void timer_begin_thread(bool blocks_timer_signal, size_t stack_size);
void timer_end_thread(void);
/* Timers do not pass to a child. */
void timer_forget(void);
void timer_after_fork(void);
void timer_arm(void);
/* False if the thread had no timer. */
bool timer_disarm(void);
/* A handler is about to hold hits back. One that comes at its return is then not a sample. */
void timer_note_hold(const ucontext_t *context);
bool timer_is_source(const siginfo_t *info);
/* Takes a sample if the signal is from one of the agent's timers. */
bool timer_sample(const siginfo_t *info, void *context);

/* signals.c */
void timer_signal_hide(void);
/* Gives the signal back, unless the program has a handler for it. */
void timer_signal_give_back(void);
void timer_signal_hide_in_thread(bool seems_blocked);
bool timer_signal_is_hidden(void);
bool timer_signal_is_really_blocked(void);
bool timer_signal_has_handler(void);
bool timer_signal_seems_blocked(void);
void timer_signal_believe(bool is_blocked);
/* After timer_disarm, while the signal is blocked. */
void timer_signal_drop_last_hit(void);
/* Makes what the program believes true, for a new program to inherit; and undoes that. */
void timer_signal_reveal(void);
void timer_signal_conceal(void);

struct mask_belief {
    bool seems_blocked;
    uint64_t companions; /* signals that were blocked, for real, together with the timer's */
};

/* Around a handler of the program's that is entered with the signal blocked, and is to be sampled.
 */
struct mask_belief timer_signal_enter_handler(const ucontext_t *context, bool seems_blocked);
void timer_signal_leave_handler(ucontext_t *context, struct mask_belief before);

/* handlers.c */
/* sigaction, for any other signal than the timer's. */
int handlers_change(int number, const struct sigaction *action, struct sigaction *old);
/* The handler that the program believes to be installed, for the one that is. */
sighandler_t handlers_unwrap(int number, sighandler_t handler);
bool handlers_ask_for_stack(void);

/* directed_signals.c */
/* The calling thread is owed no signal any more. */
void directed_signal_forget(void);
/* Sends the program's own signal again if a hit has displaced it. `context` is the hit's, or NULL.
 */
void directed_signal_recover(const ucontext_t *context);

/* signal_stack.c */
/* False if the thread is left without one. */
bool signal_stack_install(size_t thread_stack_size);
void signal_stack_release(void);

#pragma GCC visibility pop

#endif
