/* The kernel looks at CPU timers once a tick. A timer therefore first expires at once, and that hit
 * weighs one tick: a thread that lives for a tenth of a tick is hit one time in ten. Each later hit
 * weighs what the thread's CPU clock has advanced since the one before, and so does a first one
 * that comes late, as after a long system call. */
#include "agent/sampling/timer.h"

#include "agent/registry.h"
#include "agent/stack.h"
#include "base/clock.h"
#include "wire/system/digits.h"
#include "wire/system/lines.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

enum { LONGEST_STOP_MS = 200 };

static char timer_cookie;
static _Atomic bool are_on;
static _Atomic unsigned hits_under_way;
/* Each word is a pid and a timer's id: a fork inherits the words, but not the timers. */
static struct registry all_timers;

static __thread struct {
    bool exists, has_hit;
    int id;
    uint32_t image;   /* for which `last_hit` holds */
    uint64_t held_at; /* where a handler that holds hits back will return to */
    int64_t last_hit; /* or its arming, on the thread's CPU clock */
} timer;

/* The kernel's encoding of a thread's scheduler clock. */
static clockid_t thread_clock(pid_t tid)
{
    return (clockid_t)(~(unsigned)tid << 3 | 6);
}

static uint64_t word_of(int id)
{
    return (uint64_t)agent.pid << 32 | (uint32_t)id;
}

static void delete_timer(int id)
{
    if (registry_remove(&all_timers, word_of(id)))
        SYSTEM_CALL(TIMER_DELETE, id);
}

static bool create_timer(pid_t tid, int *id)
{
    struct sigevent event = {.sigev_value.sival_ptr = &timer_cookie,
                             .sigev_signo = TIMER_SIGNAL,
                             .sigev_notify = SIGEV_THREAD_ID};

    event._sigev_un._tid = tid;
    if (SYSTEM_CALL(TIMER_CREATE, thread_clock(tid), &event, id) != 0)
        return false;
    /* Either timers_stop finds it there, or this finds that they were stopped. */
    if (registry_add(&all_timers, word_of(*id)) && are_on)
        return true;
    registry_remove(&all_timers, word_of(*id));
    SYSTEM_CALL(TIMER_DELETE, *id);
    return false;
}

static void arm(const struct link *link, int id)
{
    const int64_t beyond_tick = link->timer_period - link->kernel_tick;
    const int64_t first =
        1 + (beyond_tick > 0 ? (int64_t)(thread_random() % (uint64_t)beyond_tick) : 0);
    const struct itimerspec times = {timespec_of(link->timer_period), timespec_of(first)};

    SYSTEM_CALL(TIMER_SET, id, 0, &times);
}

void timer_arm(void)
{
    const struct link *link = agent_link();

    if (!link || !are_on)
        return;

    KEEP_ERRNO();

    directed_signal_forget();
    timer.image = agent_image(link);
    timer.has_hit = false;
    timer.last_hit = cpu_clock_read(true);
    timer.exists = timer.exists || create_timer((pid_t)thread_id(timer.image), &timer.id);
    if (timer.exists)
        arm(link, timer.id);
}

bool timer_disarm(void)
{
    const bool existed = timer.exists;

    if (existed)
        delete_timer(timer.id);
    timer.exists = false;
    return existed;
}

static int64_t weigh_hit(const struct link *link)
{
    const int64_t now = cpu_clock_read(true), before = timer.last_hit;
    const uint32_t image = atomic_load(agent.image);
    const bool is_known = timer.image == image && before >= 0 && now >= 0;
    const int64_t step =
        link->timer_period > link->kernel_tick ? link->timer_period : link->kernel_tick;
    const int64_t weight = is_known && (timer.has_hit || now - before > step) ? now - before : step;

    timer.image = image;
    timer.has_hit = true;
    timer.last_hit = now;
    return weight;
}

bool timer_is_source(const siginfo_t *info)
{
    return info->si_code == SI_TIMER && info->si_value.sival_ptr == &timer_cookie;
}

void timer_note_hold(const ucontext_t *context)
{
    timer.held_at = machine_place_at_signal(context);
}

static void take_sample(const struct link *link, const ucontext_t *context)
{
    const int64_t weight = weigh_hit(link);
    const bool was_held = timer.held_at == machine_place_at_signal(context);
    struct machine_state state;
    struct outgoing outgoing;

    timer.held_at = 0;
    if (was_held)
        return;
    machine_state_at_signal(context, &state);

    struct stack_message *message =
        stack_message_begin(MESSAGE_CPU, &state, DROP_IF_FULL, &outgoing);

    if (message) {
        message->cpu.weight = weight;
        message_finish(&outgoing);
    } else {
        atomic_fetch_add(&link->header->lost_cpu, (uint64_t)weight);
    }
}

bool timer_sample(const siginfo_t *info, void *context)
{
    const struct link *link = agent_link();

    if (!timer_is_source(info))
        return false;
    hits_under_way++;
    /* A timer that another thread made for this one becomes its own. */
    if (!timer.exists || timer.id != info->si_timerid) {
        timer_disarm();
        timer.exists = true;
        timer.id = info->si_timerid;
    }
    /* The timer may be left from an earlier recording. */
    if (link && link->wants_timers && are_on)
        take_sample(link, context);
    else
        timer_disarm();
    directed_signal_recover(context);
    hits_under_way--;
    return true;
}

/* Without a stack for samples the thread gets none: its own may have no room for one. */
void timer_begin_thread(bool blocks_timer_signal, size_t stack_size)
{
    if (!timer_signal_is_hidden())
        return;

    const bool has_stack = are_on && signal_stack_install(stack_size);

    timer_signal_hide_in_thread(blocks_timer_signal);
    if (has_stack)
        timer_arm();
}

void timer_end_thread(void)
{
    timer_disarm();
    signal_stack_release();
}

void timer_forget(void)
{
    timer.exists = false;
    hits_under_way = 0;
}

void timer_after_fork(void)
{
    timer_forget();
    timer_arm();
}

static void take_blocked_signals(const char *line, void *blocks)
{
    if (strncmp(line, "SigBlk:\t", strlen("SigBlk:\t")) == 0)
        *(bool *)blocks = read_digits(line + strlen("SigBlk:\t"), 16) >> (TIMER_SIGNAL - 1) & 1;
}

/* A hit would stay pending there, until the program's own sigwait took it. */
static bool thread_blocks_timer_signal(pid_t tid)
{
    char path[64];
    bool blocks = false;

    stpcpy(print_decimal(stpcpy(path, "/proc/self/task/"), (uint64_t)tid), "/status");
    lines_read(path, take_blocked_signals, &blocks);
    return blocks;
}

/* Mostly it is vigil_start that finds threads already running. opendir would call malloc. */
static void arm_other_threads(const struct link *link)
{
    _Alignas(struct dirent64) char entries[1024] = "";
    const long folder = SYSTEM_CALL(OPEN, AT_FDCWD, "/proc/self/task", O_RDONLY | O_CLOEXEC);
    long size;

    while (folder >= 0 && (size = SYSTEM_CALL(LIST, folder, entries, sizeof entries)) > 0)
        for (char *at = entries; at < entries + size; at += ((struct dirent64 *)at)->d_reclen) {
            const pid_t tid = (pid_t)read_digits(((struct dirent64 *)at)->d_name, 10);
            int id = 0;

            if (tid > 0 && (uint32_t)tid != this_thread.tid && !thread_blocks_timer_signal(tid) &&
                create_timer(tid, &id))
                arm(link, id);
        }
    if (folder >= 0)
        SYSTEM_CALL(CLOSE, folder);
}

/* A signal that meets a breakpoint makes a debugger report it twice. An emulator, which is known by
 * giving no vDSO, has signal frames and timers of its own making. */
static bool is_supervised(void)
{
    return (agent.tracer && agent.tracer != agent.session.pid) || !getauxval(AT_SYSINFO_EHDR);
}

bool timers_can_start(void)
{
    return calls_are_allowed(CALL_BIT(TIMER_CREATE) | CALL_BIT(SIGNAL_STACK)) && !is_supervised();
}

bool timers_are_on(void)
{
    return are_on;
}

void timers_start(void)
{
    const struct link *link = agent_link();

    are_on = true;
    timer_disarm();
    timer_signal_hide();
    thread_watch_end();
    timer_begin_thread(timer_signal_seems_blocked(), SIZE_MAX);
    if (link && !agent_has_one_thread())
        arm_other_threads(link);
}

void timers_stop(void)
{
    are_on = false;
    for (size_t i = 0; i < REGISTRY_SIZE; i++) {
        const uint64_t word = atomic_load(&all_timers.words[i]);

        if (word >> 32 == agent.pid)
            delete_timer((int)word);
    }
    timer_signal_give_back();
    /* The kernel may have begun to deliver a hit that has not yet counted itself. */
    for (int waited = 0; waited < LONGEST_STOP_MS && !agent_has_one_thread(); waited++) {
        pause_for(MILLISECOND);
        if (!hits_under_way)
            break;
    }
}
