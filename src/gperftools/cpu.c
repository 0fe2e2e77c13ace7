/* profiler.h, and the variables that begin with CPUPROFILE. */
#include "gperftools/gperftools.h"
#include "wire/system/calls.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static struct {
    pid_t owner; /* the process that is profiled, or 0 */
    time_t start_time;
    char name[PATH_MAX];
    enum request_type kind;
    /* From the environment: what forks and signals add to. */
    char base[PATH_MAX];
    bool follows_forks, follows_signal;
    pid_t first_process;
    unsigned toggles;
} cpu;

/* Too large for a signal handler's stack. */
static struct request request;

static bool is_running(void)
{
    return cpu.owner == getpid();
}

static void prepare(enum request_type type, unsigned flags)
{
    memset(&request, 0, sizeof request);
    request.type = type;
    request.flags = flags;
}

static bool note_start(const char *name, struct answer answer)
{
    if (answer.error)
        return false;
    cpu.owner = getpid();
    cpu.start_time = time(NULL);
    snprintf(cpu.name, sizeof cpu.name, "%s", name);
    return true;
}

static void choose_kind(void)
{
    cpu.kind = getenv("CPUPROFILE_REALTIME") ? REQUEST_START_WALL : REQUEST_START_CPU;
}

static bool start(const char *name)
{
    struct stat info;

    choose_kind();
    prepare(cpu.kind, 0);
    if (SYSTEM_CALL(STAT, AT_FDCWD, name, &info) == 0 && S_ISDIR(info.st_mode)) {
        say("vigil: cannot write the profile '%s': it is a folder", name);
        return false;
    }
    return resolve_path(name, request.path) && note_start(name, ask_to_start(&request));
}

static void stop(void)
{
    prepare(REQUEST_STOP_CPU, 0);

    const struct answer answer = ask(&request, NULL);

    if (answer.error && !answer.text_size)
        say("vigil: the recorder ended before the profile %s did, so it is short or missing",
            cpu.name);
    cpu.owner = 0;
    cpu.follows_forks = false;
}

int ProfilerStart(const char *name)
{
    TAKE_TURN();

    return turn.is_taken && name && !is_running() && start(name);
}

int ProfilerStartWithOptions(const char *name, const struct ProfilerOptions *options)
{
    KEEP_ERRNO();

    if (options && options->filter_in_thread)
        say("vigil: filter_in_thread is not called, so every thread is profiled; pick among them "
            "with pprof's -tagfocus");
    return ProfilerStart(name);
}

void ProfilerStop(void)
{
    if (!is_running())
        return;

    TAKE_TURN();

    if (turn.is_taken && is_running())
        stop();
}

void ProfilerFlush(void)
{
    TAKE_TURN();

    if (turn.is_taken && is_running()) {
        prepare(REQUEST_FLUSH_CPU, 0);
        ask(&request, NULL);
    }
}

void ProfilerGetCurrentState(struct ProfilerState *state)
{
    TAKE_TURN();

    *state = (struct ProfilerState){0};
    if (!turn.is_taken || !is_running())
        return;
    prepare(REQUEST_COUNT_CPU, 0);
    state->enabled = true;
    state->start_time = cpu.start_time;
    state->samples_gathered = (int)ask(&request, NULL).count;
    snprintf(state->profile_name, sizeof state->profile_name, "%s", cpu.name);
}

int ProfilingIsEnabledForAllThreads(void)
{
    return is_running();
}

/* These do nothing in gperftools either, or nothing that Vigil needs. */
void ProfilerEnable(void)
{
}

void ProfilerDisable(void)
{
}

void ProfilerRegisterThread(void)
{
}

int ProfilerGetStackTrace(void **result, int max_depth, int skip, const void *context)
{
    (void)result, (void)max_depth, (void)skip, (void)context;
    return 0;
}

static void toggle(int signal)
{
    TAKE_TURN();

    (void)signal;
    if (!turn.is_taken)
        return;
    if (is_running()) {
        stop();
        return;
    }
    prepare(cpu.kind, 0);
    if (getpid() == cpu.first_process)
        memcpy(request.path, cpu.base, sizeof request.path);
    else
        name_for_fork(cpu.base, cpu.first_process, request.path);

    const size_t length = strlen(request.path);

    snprintf(request.path + length, sizeof request.path - length, ".%u", cpu.toggles++);
    if (!note_start(request.path, ask(&request, NULL)))
        say("vigil: cannot start the profile %s: the recorder has ended", request.path);
}

/* Where this library is preloaded over gperftools' own, that one has read CPUPROFILE first, marked
 * it as taken, and started. */
static bool take_over_name(char name[PATH_MAX])
{
    __typeof__(ProfilerGetCurrentState) *get_state;
    __typeof__(ProfilerStop) *stop_theirs;
    struct ProfilerState state = {0};

    *(void **)&get_state = dlsym(RTLD_NEXT, "ProfilerGetCurrentState");
    *(void **)&stop_theirs = dlsym(RTLD_NEXT, "ProfilerStop");
    if (!get_state || !stop_theirs) {
        dlerror();
        return false;
    }
    get_state(&state);
    if (!state.enabled)
        return false;
    stop_theirs();
    snprintf(name, PATH_MAX, "%s", state.profile_name);
    return true;
}

void cpu_start_from_environment(void)
{
    char name[PATH_MAX];

    if (!getenv("CPUPROFILE") || is_running() ||
        !(take_over_name(name) || name_from_variable("CPUPROFILE", name)) ||
        !resolve_path(name, cpu.base))
        return;
    cpu.first_process = getpid();
    if (!getenv("CPUPROFILESIGNAL")) {
        cpu.follows_forks = start(name);
        return;
    }
    /* A signal handler cannot start a recorder, so one waits from now on. */
    choose_kind();
    prepare(REQUEST_STAND_BY, 0);
    cpu.follows_signal = handle_signal("CPUPROFILESIGNAL", toggle);
    if (cpu.follows_signal)
        ask_to_start(&request);
}

void cpu_after_fork(void)
{
    cpu.owner = 0;
    cpu.toggles = 0;
    if (cpu.follows_forks) {
        prepare(cpu.kind, REQUEST_ONLY_IF_USED | REQUEST_WITHOUT_ANSWER);
        name_for_fork(cpu.base, cpu.first_process, request.path);
        note_start(request.path, ask(&request, NULL));
    } else if (cpu.follows_signal) {
        prepare(REQUEST_STAND_BY, REQUEST_WITHOUT_ANSWER);
        ask(&request, NULL);
    }
}
