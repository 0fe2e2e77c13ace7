/* The kernel drops a SIGURG for one thread if a timer's is pending there. So a sender leaves a
 * note, an arrival removes it, and a timer's hit that finds a note sends the signal again. That
 * cannot double it: if the first is still pending, the kernel merges the two. */
#include "agent/agent.h"
#include "agent/loader/real.h"
#include "agent/sampling/timer.h"
#include "agent/stack.h"
#include "base/clock.h"

#define PAUSE (50 * MICROSECOND)
#define LONGEST_WAIT (100 * MILLISECOND)
/* What Go's scheduler puts in a goroutine's stack guard when it wants the goroutine to stop. */
#define GO_PREEMPTION_MARK UINT64_C(0xfffffffffffffade)

enum { NOTES = 1 << 14 };

/* The target's id in the high half; in the low half the sender's, until it has sent. Of two targets
 * that share a place at one moment, only the later is protected. */
static _Atomic uint64_t notes[NOTES];

/* Reading a signalfd takes a signal unseen, and would leave its note to double it. */
static _Atomic bool has_signalfd;

static uint64_t note_of(pid_t target, pid_t sender)
{
    return (uint64_t)target << 32 | (uint32_t)sender;
}

static _Atomic uint64_t *place_of(pid_t target)
{
    return &notes[(uint32_t)target % NOTES];
}

static bool is_for(uint64_t note, pid_t target)
{
    return note >> 32 == (uint32_t)target;
}

/* Without a system call where it can be, since a sandbox may forbid one. */
static pid_t own_id(void)
{
    const struct link *link = agent_link();
    const uint32_t image = link ? agent_image(link) : 0;

    return (pid_t)(image ? thread_id(image) : SYSTEM_CALL(GETTID));
}

static uint64_t begin_sending(pid_t target)
{
    const uint64_t note = note_of(target, own_id());

    atomic_store(place_of(target), note);
    return note;
}

static int finish_sending(uint64_t note, int error)
{
    const pid_t target = (pid_t)(note >> 32);

    atomic_compare_exchange_strong(place_of(target), &note, error ? 0 : note_of(target, 0));
    return error;
}

void directed_signal_forget(void)
{
    KEEP_ERRNO();
    const pid_t self = own_id();
    uint64_t note = atomic_load(place_of(self));

    while (is_for(note, self) && !atomic_compare_exchange_weak(place_of(self), &note, 0))
        continue;
}

/* Until the sender has finished, its signal may be lost or yet to come. */
static bool is_owed(pid_t self)
{
    for (int64_t waited = 0; waited < LONGEST_WAIT; waited += PAUSE) {
        const uint64_t note = atomic_load(place_of(self));

        if (!is_for(note, self) || note == note_of(self, 0) || note == note_of(self, self))
            return note == note_of(self, 0);
        pause_for(PAUSE);
    }
    directed_signal_forget();
    return false;
}

/* Go sends by raw system call, and never again until that signal has arrived. It takes no harm from
 * one too many. A goroutine in a system call or in C has the same mark, but awaits nothing. */
static bool go_awaits_preemption(const ucontext_t *context)
{
    struct {
        uint64_t stack_low, stack_high, guard;
    } goroutine;
    struct machine_state state;

    if (!agent.has_go_runtime)
        return false;
    machine_state_at_signal(context, &state);
    return !machine_follows_system_call(&state) &&
           memory_read(&goroutine, state.registers[GOROUTINE_INDEX], sizeof goroutine) &&
           goroutine.guard == GO_PREEMPTION_MARK &&
           state.registers[SP_INDEX] >= goroutine.stack_low &&
           state.registers[SP_INDEX] < goroutine.stack_high;
}

void directed_signal_recover(const ucontext_t *context)
{
    KEEP_ERRNO();
    const pid_t self = own_id();

    if (is_owed(self) || (context && go_awaits_preemption(context)))
        SYSTEM_CALL(KILL_THREAD, agent.pid, self, TIMER_SIGNAL);
}

static bool may_be_dropped(int number)
{
    return number == TIMER_SIGNAL && timer_signal_is_hidden() && !has_signalfd &&
           thread_has_storage() && !agent_is_borrowed();
}

EXPORT int raise(int number)
{
    if (!may_be_dropped(number))
        return REAL(raise)(number);

    const uint64_t note = begin_sending(own_id());

    return finish_sending(note, real.raise(number));
}

EXPORT int tgkill(pid_t process, pid_t thread, int number)
{
    if (!may_be_dropped(number) || (uint32_t)process != agent.pid)
        return REAL(tgkill)(process, thread, number);

    const uint64_t note = begin_sending(thread);

    return finish_sending(note, REAL(tgkill)(process, thread, number));
}

EXPORT int signalfd(int fd, const sigset_t *set, int flags)
{
    const int result = REAL(signalfd)(fd, set, flags);

    if (result >= 0 && sigismember(set, TIMER_SIGNAL))
        has_signalfd = true;
    return result;
}

/* A thread's id can be had only by way of its clock's. */
static int kill_thread(__typeof__(pthread_kill) *send, pthread_t thread, int number)
{
    clockid_t clock;

    if (!may_be_dropped(number) || REAL(pthread_getcpuclockid)(thread, &clock) != 0)
        return send(thread, number);

    const uint64_t note = begin_sending(~(clock >> 3));

    return finish_sending(note, send(thread, number));
}

/* glibc's two versions differ for a thread that has ended, and each caller must keep its own. */
EXPORT __typeof__(pthread_kill) versioned_kill, versioned_old_kill;
__asm__(".symver versioned_kill, pthread_kill@GLIBC_2.34\n"
        ".symver versioned_old_kill, pthread_kill@" OLDEST_GLIBC);

int versioned_kill(pthread_t thread, int number)
{
    return kill_thread(REAL(pthread_kill), thread, number);
}

int versioned_old_kill(pthread_t thread, int number)
{
    return kill_thread(real.old_pthread_kill ? real.old_pthread_kill : REAL(pthread_kill), thread,
                       number);
}
