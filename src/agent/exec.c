/* Carries the agent into each new program where it can go, and keeps it out where it would do harm.
 * The new program inherits the signal state that this one believes it has. Safe after vfork. */
#include "agent/agent.h"

#include "agent/real.h"
#include "agent/sampling/timer.h"
#include "wire/preload.h"

#include <alloca.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>

/* A changed environment is built on the stack up to this size, since the stack may be a small one.
 */
enum { LARGEST_ON_STACK = 1536 };

enum call { EXECVE, EXECVPE, FEXECVE, EXECVEAT, POSIX_SPAWN, POSIX_SPAWNP };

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
    case EXECVE:
        return real.execve(r->path, r->arguments, environment);
    case EXECVPE:
        return real.execvpe(r->path, r->arguments, environment);
    case FEXECVE:
        return real.fexecve(r->fd, r->arguments, environment);
    case EXECVEAT:
        return real.execveat(r->fd, r->path, r->arguments, environment, r->flags);
    default:
        return (r->call == POSIX_SPAWN ? real.posix_spawn : real.posix_spawnp)(
            r->child, r->path, r->actions, r->attributes, r->arguments, environment);
    }
}

static void conceal_again(void)
{
    KEEP_ERRNO();

    timer_signal_conceal();
}

static int perform(const struct request *request, char *const *environment)
{
    timer_signal_reveal();

    const int result = call_real(request, environment);

    conceal_again();
    return result;
}

__attribute__((noinline)) static enum preload_fit find_fit(const struct request *request)
{
    const char *program = request->path;
    char found[PATH_MAX];
    KEEP_ERRNO();

    if (request->call == EXECVPE || request->call == POSIX_SPAWNP) {
        program = program_in_path(program, found);
    } else if (request->fd != AT_FDCWD && *program != '/') {
        snprintf(found, sizeof found, "/proc/self/fd/%d%s%s", request->fd, *program ? "/" : "",
                 program);
        program = found;
    }
    return program ? preload_fit(program) : PRELOAD_UNREADABLE;
}

/* After a chroot or a change of user, the loader would complain that it cannot open the agent. */
static bool agent_is_reachable(void)
{
    KEEP_ERRNO();

    return !strpbrk(agent.path, ": ") && access(agent.path, R_OK) == 0 &&
           faccessat(AT_FDCWD, agent.path, R_OK, AT_EACCESS) == 0;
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
} scratch __attribute__((tls_model("initial-exec")));

static void *replace_scratch(size_t size)
{
    KEEP_ERRNO();

    if (scratch.memory)
        syscall(SYS_munmap, scratch.memory, scratch.size);

    void *memory = size ? (void *)syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE,
                                          MAP_PRIVATE | MAP_ANONYMOUS, -1L, 0L)
                        : MAP_FAILED;

    scratch.size = size;
    return scratch.memory = memory == MAP_FAILED ? NULL : memory;
}

/* With a session, adds the agent and hides it; without, takes it out. */
__attribute__((noinline)) static int perform_changed(const struct request *request,
                                                     const char *list, const char *session)
{
    char *const *given = request->environment;
    char hidden[sizeof HIDDEN_SESSION_VARIABLE "=" + SESSION_TEXT_SIZE];
    size_t count = 4;

    for (size_t i = 0; given && given[i]; i++)
        count++;

    const size_t size = count * sizeof(char *) + sizeof "LD_PRELOAD=:" + strlen(agent.path) +
                        (list ? strlen(list) : 0);
    char **changed = size <= LARGEST_ON_STACK ? alloca(size) : replace_scratch(size);

    if (!changed)
        return perform(request, given);

    char *preload = (char *)(changed + count), *value = stpcpy(preload, "LD_PRELOAD=");

    stpcpy(session ? stpcpy(stpcpy(value, agent.path), list ? ":" : "") : value, list ? list : "");
    if (session) {
        char **end = replace_preload(given, changed, preload);

        stpcpy(stpcpy(hidden, HIDDEN_SESSION_VARIABLE "="), session);
        end[0] = hidden;
        end[1] = list ? PADDING_VARIABLE "=" : NULL;
        end[2] = NULL;
    } else {
        preload_remove_agent(value);
        replace_preload(given, changed, *value ? preload : NULL);
    }

    const int result = perform(request, changed);

    replace_scratch(0);
    return result;
}

static bool would_harm(const struct request *request, enum preload_fit fit, const char *list)
{
    /* Valgrind's tools are static, but load the program and its preloads themselves. */
    if (fit == PRELOAD_STATIC && environment_value(request->environment, "VALGRIND_LAUNCHER"))
        return false;
    /* A spawn's actions can change the folder in which a relative path is looked up. */
    if (fit == PRELOAD_UNREADABLE && request->actions)
        return true;
    return preload_would_harm(fit) || (list && preload_has_sanitizer(list)) ||
           !agent_is_reachable();
}

static int execute(const struct request *request)
{
    const struct link *link = agent_link();
    char *const *given = request->environment;
    const char *list = environment_value(given, "LD_PRELOAD");
    const bool has_agent = preload_find_agent(list);

    real_find();
    if ((!link && !has_agent) || !request->path)
        return perform(request, given);

    const enum preload_fit fit = find_fit(request);

    if (would_harm(request, fit, list))
        return has_agent ? perform_changed(request, list, NULL) : perform(request, given);
    if (!link || fit != PRELOAD_FITS || (has_agent && environment_value(given, SESSION_VARIABLE)))
        return perform(request, given);
    return perform_changed(request, list, link->session);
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

    conceal_again();
    return status;
}

EXPORT FILE *popen(const char *command, const char *mode)
{
    prepare_for_shell();

    FILE *stream = REAL(popen)(command, mode);

    conceal_again();
    return stream;
}
