/* The kernel looks at CPU timers once a tick. A timer therefore first expires at once, and that hit
 * weighs one tick: a thread that lives for a tenth of a tick is hit one time in ten. Each later hit
 * weighs what the thread's CPU clock has advanced since the one before. */
#include "agent/sampling/timer.h"

#include "agent/stack.h"
#include "base/clock.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static char timer_cookie;

static __thread struct {
    bool exists;
    int id;
    uint32_t image;   /* for which `last_hit` holds */
    int64_t last_hit; /* on the thread's CPU clock */
} timer __attribute__((tls_model("initial-exec")));

/* The kernel's encoding of a thread's scheduler clock. */
static clockid_t thread_clock(pid_t tid)
{
    return (clockid_t)(~(unsigned)tid << 3 | 6);
}

static bool create_timer(pid_t tid, int *id)
{
    struct sigevent event = {.sigev_value.sival_ptr = &timer_cookie,
                             .sigev_signo = TIMER_SIGNAL,
                             .sigev_notify = SIGEV_THREAD_ID};

    event._sigev_un._tid = tid;
    return syscall(SYS_timer_create, (long)thread_clock(tid), &event, id) == 0;
}

static void arm(const struct link *link, int id)
{
    const int64_t beyond_tick = link->timer_period - link->kernel_tick;
    const int64_t first =
        1 + (beyond_tick > 0 ? (int64_t)(thread_random() % (uint64_t)beyond_tick) : 0);
    const struct itimerspec times = {timespec_of(link->timer_period), timespec_of(first)};

    syscall(SYS_timer_settime, (long)id, 0L, &times, NULL);
}

void timer_arm(void)
{
    const struct link *link = agent_link();

    if (!link || !link->timers_on)
        return;
    directed_signal_forget();
    timer.image = 0;
    timer.exists = timer.exists || create_timer((pid_t)thread_id(agent_image(link)), &timer.id);
    if (timer.exists)
        arm(link, timer.id);
}

bool timer_disarm(void)
{
    const bool existed = timer.exists;

    if (existed)
        syscall(SYS_timer_delete, (long)timer.id);
    timer.exists = false;
    return existed;
}

static int64_t weigh_hit(const struct link *link)
{
    const int64_t now = clock_read(CLOCK_THREAD_CPUTIME_ID), before = timer.last_hit;
    const uint32_t image = atomic_load(agent.image);
    const bool is_first = timer.image != image || now < 0;

    timer.image = image;
    timer.last_hit = now;
    if (!is_first)
        return now - before;
    return link->timer_period > link->kernel_tick ? link->timer_period : link->kernel_tick;
}

bool timer_is_source(const siginfo_t *info)
{
    return info->si_code == SI_TIMER && info->si_value.sival_ptr == &timer_cookie;
}

bool timer_sample(const siginfo_t *info, void *context)
{
    const struct link *link = agent_link();
    struct machine_state state;
    struct outgoing outgoing;

    if (!timer_is_source(info))
        return false;
    /* A timer that another thread made for this one becomes its own. */
    if (!timer.exists || timer.id != info->si_timerid) {
        timer_disarm();
        timer.exists = true;
        timer.id = info->si_timerid;
    }
    if (!link || !link->timers_on) {
        timer_disarm();
        return true;
    }

    const int64_t weight = weigh_hit(link);

    machine_state_at_signal(context, &state);

    struct stack_message *message =
        stack_message_begin(MESSAGE_CPU, &state, DROP_IF_FULL, &outgoing);

    if (message) {
        message->cpu.weight = weight;
        message_finish(&outgoing);
    } else {
        atomic_fetch_add(&link->header->lost_cpu, (uint64_t)weight);
    }
    return true;
}

void timer_begin_thread(bool blocks_timer_signal)
{
    if (!timer_signal_is_hidden())
        return;
    signal_stack_install();
    timer_signal_hide_in_thread(blocks_timer_signal);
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
}

void timer_after_fork(void)
{
    timer_forget();
    timer_arm();
}

/* A hit would stay pending there, until the program's own sigwait took it. */
static bool thread_blocks_timer_signal(pid_t tid)
{
    char text[2048];

    snprintf(text, sizeof text, "/proc/self/task/%d/status", tid);

    const int fd = open(text, O_RDONLY | O_CLOEXEC);
    const ssize_t size = fd < 0 ? 0 : read(fd, text, sizeof text - 1);

    if (fd >= 0)
        close(fd);
    text[size > 0 ? size : 0] = '\0';

    const char *mask = strstr(text, "SigBlk:");

    return mask && strtoull(mask + strlen("SigBlk:"), NULL, 16) >> (TIMER_SIGNAL - 1) & 1;
}

/* Only vigil_start finds threads already running. opendir would call malloc. */
static void arm_other_threads(const struct link *link)
{
    _Alignas(struct dirent64) char entries[1024];
    const int folder = open("/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    ssize_t size;

    while (folder >= 0 && (size = getdents64(folder, entries, sizeof entries)) > 0)
        for (char *at = entries; at < entries + size; at += ((struct dirent64 *)at)->d_reclen) {
            const pid_t tid = (pid_t)strtol(((struct dirent64 *)at)->d_name, NULL, 10);
            int id;

            if (tid > 0 && (uint32_t)tid != this_thread.tid && !thread_blocks_timer_signal(tid) &&
                create_timer(tid, &id))
                arm(link, id);
        }
    if (folder >= 0)
        close(folder);
}

void timers_start(void)
{
    extern char __libc_single_threaded;
    const struct link *link = agent_link();

    timer_signal_hide();
    thread_watch_end();
    timer_begin_thread(timer_signal_seems_blocked());
    if (link && !__libc_single_threaded)
        arm_other_threads(link);
}
