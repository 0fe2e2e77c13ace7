#include "capture/inject/inject.h"

#include "arch/detour.h"
#include "base/file.h"
#include "capture/inject/safe_point.h"
#include "capture/sources/channel.h"
#include "capture/sources/ptrace/mending.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#define PATIENCE (5 * SECOND)
#define SHORTEST_PAUSE (100 * MICROSECOND)
#define ENTRY "vigil_private_inject"

enum { LARGEST_FILE = 256 << 20 };

struct injection {
    struct recorder *recorder;
    pid_t pid, tid; /* The second is the thread that made the last detour, or 0. */
    mapped_ranges ranges;
    uint64_t signal_return;
    struct error *error;
};

static struct process *process_of(const struct injection *injection)
{
    return tree_process(&injection->recorder->tree, injection->pid);
}

/* False once it is pointless to go on. */
static bool pause_until(struct injection *injection, int64_t time)
{
    struct recorder *recorder = injection->recorder;

    supervisor_wait(recorder, time);
    round_handle_events(&recorder->capture, &recorder->rounds, clock_now());
    if (recorder->was_interrupted)
        return FAIL(injection->error, "Vigil was interrupted");
    return (process_of(injection) && process_cpu_time(injection->pid) >= 0) ||
           FAIL(injection->error, "it has ended");
}

static void read_ranges(struct injection *injection)
{
    struct process *process = process_of(injection);

    mapped_ranges_read(&injection->ranges, process,
                       process->threads.count ? process->threads.items[0]->tid : process->pid);
}

static uint64_t find_function(const struct injection *injection, enum code_role role,
                              const char *name)
{
    ARRAY_EACH (range, injection->ranges)
        if (range->module && range->role == role && module_export(range->module, name))
            return range->bias + module_export(range->module, name);
    return 0;
}

static uint64_t find_signal_return(const struct injection *injection)
{
    uint64_t found = 0;

    ARRAY_EACH (range, injection->ranges) {
        if (found || (range->role != CODE_OF_LIBC && !range->is_vdso))
            continue;

        uint8_t *code = xcalloc(range->end - range->start, 1);
        const ssize_t size = process_read_memory(process_of(injection)->threads.items[0]->tid,
                                                 range->start, code, range->end - range->start);
        const ssize_t offset = machine_find_signal_return(code, (size_t)MAX(size, 0));

        found = offset < 0 ? 0 : range->start + (uint64_t)offset;
        free(code);
    }
    return found;
}

enum attempt { NOT_NOW, DONE, IMPOSSIBLE };

/* False unless it is blocked in one. */
static bool read_call(pid_t tid, struct system_call_state *call)
{
    char text[256], *after = text;

    if (proc_read(text, sizeof text, "/proc/%d/syscall", tid))
        call->number = strtoll(text, &after, 10);
    call->arguments[0] = after > text ? strtoull(after, NULL, 16) : 0;
    return after > text;
}

static enum attempt try_thread(struct injection *injection, pid_t tid, const struct detour *detour)
{
    struct capture *capture = &injection->recorder->capture;
    struct process *process = process_of(injection);
    struct standstill still = {0};
    struct system_call_state before = {0};
    const bool was_blocked = read_call(tid, &before);
    const bool is_stopped =
        mending_is_under_way(tid) || standstill_add(&still, process, tid, injection->error);
    struct still_thread *thread = still.threads.count ? still.threads.items : NULL;
    const bool is_call_known =
        thread && (!thread->state.may_follow_handler ||
                   (was_blocked && before.number == thread->state.call.number &&
                    before.arguments[0] == thread->state.call.arguments[0]));
    const bool is_done = is_call_known &&
                         is_at_safe_point(capture, process, thread, &injection->ranges) &&
                         machine_begin_detour(tid, &thread->state, detour);

    if (is_done) {
        injection->tid = tid;
        thread->state.call.number = -1; /* There is nothing to mend. */
    }
    standstill_end(&still);
    return is_done ? DONE : is_stopped ? NOT_NOW : IMPOSSIBLE;
}

/* A second detour is for the same thread, whose safe point shows that the first has ended. */
static bool make_detour(struct injection *injection, const struct detour *detour)
{
    const int64_t began = clock_now();
    enum attempt attempt = NOT_NOW;
    pid_list tids = {0};

    while (attempt == NOT_NOW && clock_now() < began + PATIENCE) {
        tids.count = 0;
        if (injection->tid && proc_status_field(injection->pid, injection->tid, "Tgid") > 0)
            ARRAY_PUSH(tids, injection->tid);
        else
            proc_add_threads(injection->pid, &tids);
        for (size_t i = 0; attempt == NOT_NOW && i < tids.count; i++)
            attempt = try_thread(injection, tids.items[i], detour);
        if (attempt == NOT_NOW &&
            !pause_until(injection, clock_now() + SHORTEST_PAUSE + (clock_now() - began) / 200))
            attempt = IMPOSSIBLE;
    }
    ARRAY_FREE(tids);
    if (attempt == NOT_NOW)
        error_set(injection->error,
                  "in %d s none of its threads was seen outside libc, the allocator and signal "
                  "handlers, or in a plain wait; it may be stopped or deadlocked",
                  (int)(PATIENCE / SECOND));
    return attempt == DONE;
}

/* `theirs` is as the process sees it. */
static bool is_same_file(pid_t pid, const char *theirs, const char *ours)
{
    char *path = xasprintf("/proc/%d/root%s", pid, theirs);
    struct buffer a = {0}, b = {0};
    const bool is_same = file_read(path, LARGEST_FILE, &a, NULL) &&
                         file_read(ours, LARGEST_FILE, &b, NULL) && a.size == b.size &&
                         memcmp(a.bytes, b.bytes, a.size) == 0;

    buffer_free(&a);
    buffer_free(&b);
    free(path);
    return is_same;
}

static bool has_agent(const struct injection *injection)
{
    return find_function(injection, CODE_OF_AGENT, "vigil_start");
}

static bool load(struct injection *injection, const char *agent)
{
    /* Before 2.34, dlopen is in a library that the program may lack. */
    const uint64_t usual = find_function(injection, CODE_OF_LIBC, "dlopen");
    const uint64_t opener =
        usual ? usual : find_function(injection, CODE_OF_LIBC, "__libc_dlopen_mode");
    const uint64_t is_by_program = usual ? 0 : UINT64_C(1) << 31;

    if (!is_same_file(injection->pid, agent, agent))
        return FAIL(injection->error,
                    "it does not see %s, as in a container; copy that file to the same path there",
                    agent);
    if (!opener ||
        !make_detour(injection, &(struct detour){opener, injection->signal_return, agent,
                                                 RTLD_NOW | RTLD_GLOBAL | is_by_program}))
        return opener ? false : FAIL(injection->error, "its libc has no dlopen");
    for (const int64_t deadline = clock_now() + PATIENCE; clock_now() < deadline;) {
        if (!pause_until(injection, clock_now() + MILLISECOND))
            return false;
        read_ranges(injection);
        if (has_agent(injection))
            return true;
    }
    return FAIL(injection->error, "it could not load %s; its user must be able to read that",
                agent);
}

static bool join(struct injection *injection)
{
    const uint64_t entry = find_function(injection, CODE_OF_AGENT, ENTRY);

    if (entry &&
        !make_detour(injection,
                     &(struct detour){entry, injection->signal_return,
                                      channel_session(injection->recorder->capture.channel)}))
        return false;
    for (const int64_t deadline = clock_now() + PATIENCE; entry && clock_now() < deadline;) {
        if (!pause_until(injection, clock_now() + MILLISECOND))
            return false;
        if (process_of(injection)->image)
            return process_of(injection)->record.heap_visible ||
                   FAIL(injection->error, "its allocator is part of its executable");
    }
    return FAIL(injection->error,
                "its agent did not answer; another Vigil is recording it, or the agent is of "
                "another version");
}

static bool is_fit(struct injection *injection)
{
    char status[STATUS_SIZE], path[32];
    char program[PATH_MAX] = "";

    snprintf(path, sizeof path, "/proc/%d/exe", injection->pid);
    if (readlink(path, program, sizeof program - 1) < 0)
        *program = '\0';
    if (!find_function(injection, CODE_OF_LOADER, "_rtld_global"))
        return FAIL(injection->error, "it is not linked dynamically with glibc");
    ARRAY_EACH (range, injection->ranges)
        if (range->role == CODE_OF_ALLOCATOR &&
            strcmp(module_identity(range->module)->path, program) == 0)
            return FAIL(injection->error, "its allocator is part of its executable");
    proc_read(status, sizeof status, "/proc/%d/status", injection->pid);
    if (strstr(status, "Thread_features:\tshstk"))
        return FAIL(injection->error, "it has a shadow stack, which forbids that");
    return (injection->signal_return = find_signal_return(injection)) ||
           FAIL(injection->error, "its memory cannot be read; run Vigil as root");
}

bool inject_agent(struct recorder *recorder, pid_t pid, struct error *error)
{
    struct injection injection = {recorder, pid, .error = error};
    char *agent = find_agent(error);

    read_ranges(&injection);

    const bool is_done = agent && is_fit(&injection) &&
                         (has_agent(&injection) || load(&injection, agent)) && join(&injection);

    ARRAY_FREE(injection.ranges);
    free(agent);
    return is_done || FAIL(error,
                           "cannot load the agent into process %d: %s. Without --inject, page "
                           "faults show who makes memory resident",
                           pid, error->text);
}
