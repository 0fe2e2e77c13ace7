/* Carries the agent into each new program, unless its loader would complain. The new program
 * inherits the signal state that this one believes it has. Safe after vfork, and in a clone child
 * that has no thread-local storage. */
#include "agent/agent.h"

#include "agent/loader/real.h"
#include "agent/sampling/perf_request.h"
#include "agent/sampling/timer.h"
#include "wire/preload.h"
#include "wire/system/digits.h"

#include <alloca.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* A changed environment is built on the stack up to this size, since the stack may be a small one.
 */
enum { LARGEST_ON_STACK = 1536 };

enum call { RAW_EXECVE, EXECVE, EXECVPE, FEXECVE, EXECVEAT, POSIX_SPAWN, POSIX_SPAWNP };

struct request {
    enum call call;
    const char *path;
    char *const *arguments, *const *environment;
    int fd, flags;
    pid_t *child;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

static int call_real(const struct request *r, char *const *environment)
{
    switch (r->call) {
    case RAW_EXECVE:
        return (int)REAL(syscall)(SYS_execve, r->path, r->arguments, environment);
    case EXECVE:
        return REAL(execve)(r->path, r->arguments, environment);
    case EXECVPE:
        return REAL(execvpe)(r->path, r->arguments, environment);
    case FEXECVE:
        return REAL(fexecve)(r->fd, r->arguments, environment);
    case EXECVEAT:
        return REAL(execveat)(r->fd, r->path, r->arguments, environment, r->flags);
    default:
        return (r->call == POSIX_SPAWN ? REAL(posix_spawn) : REAL(posix_spawnp))(
            r->child, r->path, r->actions, r->attributes, r->arguments, environment);
    }
}

static int perform(const struct request *request, char *const *environment)
{
    timer_signal_reveal();

    const int result = call_real(request, environment);

    timer_signal_conceal();
    return result;
}

__attribute__((noinline)) static enum preload_fit find_fit(const struct request *request)
{
    const char *program = request->path;
    char found[PATH_MAX + 32];

    if (request->call == EXECVPE || request->call == POSIX_SPAWNP) {
        program = program_in_path(program, found);
    } else if (request->fd != AT_FDCWD && *program != '/' && strlen(program) < PATH_MAX) {
        char *end = print_decimal(stpcpy(found, "/proc/self/fd/"), (unsigned)request->fd);

        stpcpy(stpcpy(end, *program ? "/" : ""), program);
        program = found;
    }
    return program ? preload_fit(program) : PRELOAD_UNKNOWN;
}

/* After a chroot or a change of user, the loader would complain that it cannot open the agent. */
static bool agent_is_reachable(void)
{
    struct stat info;

    /* The first asks for the real user, and the second for the effective one. */
    return !strpbrk(agent.path, ": ") && SYSTEM_CALL(ACCESS, AT_FDCWD, agent.path, R_OK) == 0 &&
           SYSTEM_CALL(STAT, AT_FDCWD, agent.path, &info) == 0;
}

/* Copies the environment with LD_PRELOAD replaced by `preload`, or left out if that is NULL. */
static char **replace_preload(char *const *from, char **to, char *preload)
{
    for (; from && *from; from++)
        if (strncmp(*from, "LD_PRELOAD=", strlen("LD_PRELOAD=")) != 0) {
            *to++ = *from;
        } else if (preload) {
            *to++ = preload;
            preload = NULL;
        }
    if (preload)
        *to++ = preload;
    *to = NULL;
    return to;
}

/* After a vfork and an exec it stays mapped in the parent, until that thread needs one again. */
static __thread struct {
    void *memory;
    size_t size;
} scratch;

static void *replace_scratch(size_t size)
{
    if (!thread_has_storage())
        return size ? memory_map(size) : NULL;
    if (scratch.memory)
        memory_unmap(scratch.memory, scratch.size);
    scratch.size = size;
    return scratch.memory = size ? memory_map(size) : NULL;
}

enum change { ADD_HIDDEN, TAKE_OUT, FOR_ANY_PLATFORM };

__attribute__((noinline)) static int perform_changed(const struct request *request,
                                                     const char *list, enum change change)
{
    const bool adds = change == ADD_HIDDEN;
    char *const *given = request->environment;
    char hidden[sizeof HIDDEN_SESSION_VARIABLE "=" + SESSION_TEXT_SIZE];
    size_t count = 4;

    for (size_t i = 0; given && given[i]; i++)
        count++;

    const size_t size = count * sizeof(char *) + sizeof "LD_PRELOAD=:" ANY_PLATFORM +
                        strlen(agent.path) + (list ? strlen(list) : 0);
    char **changed = size <= LARGEST_ON_STACK ? alloca(size) : replace_scratch(size);

    if (!changed)
        return perform(request, given);

    char *preload = (char *)(changed + count), *value = stpcpy(preload, "LD_PRELOAD=");

    stpcpy(adds ? stpcpy(stpcpy(value, agent.path), list ? ":" : "") : value, list ? list : "");
    if (adds) {
        char **end = replace_preload(given, changed, preload);

        session_name_print(&agent.session, stpcpy(hidden, HIDDEN_SESSION_VARIABLE "="));
        end[0] = hidden;
        end[1] = list ? PADDING_VARIABLE "=" : NULL;
        end[2] = NULL;
    } else {
        (change == TAKE_OUT ? preload_remove_agent : preload_for_any_platform)(value);
        replace_preload(given, changed, *value ? preload : NULL);
    }

    const int result = perform(request, changed);

    replace_scratch(0);
    return result;
}

/* The program may have copied its environment before it entered a sandbox. */
static bool names_session(char *const *environment)
{
    const char *text = environment_value(environment, SESSION_VARIABLE);
    struct session_name named;

    return text && session_name_parse(text, &named) &&
           (named.token[0] != agent.session.token[0] || named.filters == agent.session.filters);
}

static int execute(const struct request *request)
{
    const struct link *link = agent_link();
    char *const *given = request->environment;
    const char *list = environment_value(given, "LD_PRELOAD");
    const bool has_agent = preload_find_agent(list);

    if ((!link && !has_agent) || !request->path)
        return perform(request, given);

    const enum preload_fit fit = find_fit(request);
    const bool is_left_out = fit == PRELOAD_FOREIGN || !agent_is_reachable();

    if (fit == PRELOAD_STATIC || (is_left_out && fit != PRELOAD_UNKNOWN))
        perf_ask(request->call >= POSIX_SPAWN ? PERF_FOR_CHILDREN : PERF_FOR_NEXT_PROGRAM);
    if (is_left_out)
        return has_agent ? perform_changed(request, list, TAKE_OUT) : perform(request, given);
    if (fit == PRELOAD_STATIC && has_agent)
        return perform_changed(request, list, FOR_ANY_PLATFORM);
    if (!link || fit != PRELOAD_FITS || (has_agent && names_session(given)))
        return perform(request, given);
    return perform_changed(request, list, ADD_HIDDEN);
}

int exec_raw(const char *path, char *const arguments[], char *const environment[])
{
    return execute(&(struct request){RAW_EXECVE, path, arguments, environment, AT_FDCWD});
}

EXPORT int execve(const char *path, char *const arguments[], char *const environment[])
{
    return execute(&(struct request){EXECVE, path, arguments, environment, AT_FDCWD});
}

EXPORT int execv(const char *path, char *const arguments[])
{
    return execute(&(struct request){EXECVE, path, arguments, environ, AT_FDCWD});
}

EXPORT int execvpe(const char *name, char *const arguments[], char *const environment[])
{
    return execute(&(struct request){EXECVPE, name, arguments, environment, AT_FDCWD});
}

EXPORT int execvp(const char *name, char *const arguments[])
{
    return execute(&(struct request){EXECVPE, name, arguments, environ, AT_FDCWD});
}

EXPORT int fexecve(int fd, char *const arguments[], char *const environment[])
{
    return execute(&(struct request){FEXECVE, "", arguments, environment, fd});
}

EXPORT int execveat(int fd, const char *path, char *const arguments[], char *const environment[],
                    int flags)
{
    return execute(&(struct request){EXECVEAT, path, arguments, environment, fd, flags});
}

static int execute_list(enum call call, const char *path, const char *first, va_list rest,
                        bool has_environment)
{
    size_t count = 0;
    va_list counting;

    va_copy(counting, rest);
    for (const char *argument = first; argument; argument = va_arg(counting, const char *))
        count++;
    va_end(counting);

    char **arguments = alloca((count + 1) * sizeof *arguments);

    arguments[0] = (char *)first;
    for (size_t i = 1; i <= count; i++)
        arguments[i] = va_arg(rest, char *);
    return execute(&(struct request){call, path, arguments,
                                     has_environment ? va_arg(rest, char **) : environ, AT_FDCWD});
}

#define LIST_FORM(name, call, has_environment)                                     \
    EXPORT int name(const char *path, const char *first, ...)                      \
    {                                                                              \
        va_list rest;                                                              \
        va_start(rest, first);                                                     \
        const int result = execute_list(call, path, first, rest, has_environment); \
        va_end(rest);                                                              \
        return result;                                                             \
    }

LIST_FORM(execl, EXECVE, false)
LIST_FORM(execle, EXECVE, true)
LIST_FORM(execlp, EXECVPE, false)

#define SPAWN_FORM(name, call)                                                                   \
    EXPORT int name(pid_t *child, const char *path, const posix_spawn_file_actions_t *actions,   \
                    const posix_spawnattr_t *attributes, char *const arguments[],                \
                    char *const environment[])                                                   \
    {                                                                                            \
        return execute(&(struct request){call, path, arguments, environment, AT_FDCWD, 0, child, \
                                         actions, attributes});                                  \
    }

SPAWN_FORM(posix_spawn, POSIX_SPAWN)
SPAWN_FORM(posix_spawnp, POSIX_SPAWNP)

/* libc starts these shells itself, with `environ` as it is. */
static void prepare_for_shell(void)
{
    char *list = environment_value(environ, "LD_PRELOAD");

    if (preload_find_agent(list) && !agent_is_reachable())
        preload_remove_agent(list);
    timer_signal_reveal();
}

EXPORT int system(const char *command)
{
    prepare_for_shell();

    const int status = REAL(system)(command);

    timer_signal_conceal();
    if (command && status != -1)
        children_note_status(0, status);
    return status;
}

EXPORT FILE *popen(const char *command, const char *mode)
{
    prepare_for_shell();

    FILE *stream = REAL(popen)(command, mode);

    timer_signal_conceal();
    return stream;
}
