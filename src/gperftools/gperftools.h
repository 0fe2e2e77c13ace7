/* libvigil-gperftools.so has gperftools' functions and variables, and passes what they mean on to
 * a recorder, which writes the files. docs/gperftools.md lists what differs.
 *
 * It holds no agent of its own. It names libvigil.so as its auxiliary filter, so the loader puts
 * that just before it: ahead of libc, where a plain dependency would come after. */
#ifndef VIGIL_GPERFTOOLS_GPERFTOOLS_H
#define VIGIL_GPERFTOOLS_GPERFTOOLS_H

#include "agent/agent.h"
#include "agent/api/private.h"
#include "wire/requests.h"

#include <signal.h>

/* As in gperftools' profiler.h and heap-profiler.h. */
struct ProfilerOptions {
    int (*filter_in_thread)(void *argument);
    void *filter_in_thread_arg;
};

struct ProfilerState {
    int enabled;
    time_t start_time;
    char profile_name[1024];
    int samples_gathered;
};

EXPORT int ProfilerStart(const char *name);
EXPORT int ProfilerStartWithOptions(const char *name, const struct ProfilerOptions *options);
EXPORT void ProfilerStop(void);
EXPORT void ProfilerFlush(void);
EXPORT void ProfilerEnable(void);
EXPORT void ProfilerDisable(void);
EXPORT void ProfilerRegisterThread(void);
EXPORT int ProfilingIsEnabledForAllThreads(void);
EXPORT void ProfilerGetCurrentState(struct ProfilerState *state);
EXPORT int ProfilerGetStackTrace(void **result, int max_depth, int skip, const void *context);

EXPORT void HeapProfilerStart(const char *prefix);
EXPORT void HeapProfilerStop(void);
EXPORT void HeapProfilerDump(const char *reason);
EXPORT int IsHeapProfilerRunning(void);
EXPORT char *GetHeapProfile(void);

#pragma GCC visibility push(hidden)

/* client.c */
/* The turn guards all state here. It holds back the signals whose handlers take it too. */
struct turn {
    bool is_taken;
    int kept_errno, cancel_state;
    sigset_t mask;
};

struct turn turn_take(void);
void turn_end(struct turn *turn);
/* Until the block is left. If the wait is too long, `turn.is_taken` is false. */
#define TAKE_TURN() __attribute__((cleanup(turn_end))) struct turn turn = turn_take()

/* False if the variable names no signal that can be caught. */
bool handle_signal(const char *variable, void (*handler)(int));

/* Prints the answer's text, or with `text` allocates it for the caller. */
struct answer ask(struct request *request, char **text);
/* The same, after starting a recorder if there is none. */
struct answer ask_to_start(struct request *request);
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);

/* variables.c */
/* The name for this process, which is made from the variable's value. Marks it for children. */
bool name_from_variable(const char *variable, char name[PATH_MAX]);
/* For the child of a fork: `base`, with its own pid in place of any that the variable got. */
void name_for_fork(const char *base, pid_t first_process, char path[PATH_MAX]);
/* Makes it absolute and checks that it can be written, or says why not. */
bool resolve_path(const char *name, char path[PATH_MAX]);
int64_t number_from_variable(const char *variable, int64_t usual);
bool is_variable_true(const char *variable, bool usual);
void describe_recorder(char *options, size_t size);

/* cpu.c and heap.c */
void cpu_start_from_environment(void);
void heap_start_from_environment(void);
void cpu_after_fork(void);
void heap_after_fork(void);
void heap_stop(const char *reason);

#pragma GCC visibility pop

#endif
