/* The timer engine: a CPU-time timer for each thread, on a signal that the program cannot see. */
#ifndef VIGIL_AGENT_SAMPLING_TIMER_H
#define VIGIL_AGENT_SAMPLING_TIMER_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

/* Ignored by default, so a stray one is harmless. */
#define TIMER_SIGNAL SIGURG

#pragma GCC visibility push(hidden)

/* timer.c */
void timers_start(void);
void timer_begin_thread(bool blocks_timer_signal);
void timer_end_thread(void);
/* Timers do not pass to a child. */
void timer_forget(void);
void timer_after_fork(void);
void timer_arm(void);
/* False if the thread had no timer. */
bool timer_disarm(void);
bool timer_is_source(const siginfo_t *info);
/* Takes a sample if the signal is from one of the agent's timers. */
bool timer_sample(const siginfo_t *info, void *context);

/* signals.c */
void timer_signal_hide(void);
void timer_signal_hide_in_thread(bool seems_blocked);
bool timer_signal_is_hidden(void);
bool timer_signal_is_really_blocked(void);
bool timer_signal_has_handler(void);
bool timer_signal_seems_blocked(void);
void timer_signal_believe(bool is_blocked);
/* Makes what the program believes true, for a new program to inherit; and undoes that. */
void timer_signal_reveal(void);
void timer_signal_conceal(void);

/* directed_signals.c */
/* The calling thread is owed no signal any more. */
void directed_signal_forget(void);
/* Sends the program's own signal again if a hit has displaced it. `context` is the hit's, or NULL.
 */
void directed_signal_recover(const ucontext_t *context);

/* signal_stack.c */
void signal_stack_install(void);
void signal_stack_release(void);

#pragma GCC visibility pop

#endif
