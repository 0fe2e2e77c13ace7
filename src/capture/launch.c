#include "capture/launch.h"

#include "base/text/escape.h"
#include "capture/sources/channel.h"
#include "wire/preload.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <malloc.h>
#include <paths.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

typedef ARRAY(char *) text_list;

static void raise_limit(int resource, struct rlimit *was)
{
    getrlimit(resource, was);
    setrlimit(resource, &(struct rlimit){was->rlim_max, was->rlim_max});
}

void inheritance_take(struct inheritance *inheritance)
{
    /* If a standard descriptor is closed, none of Vigil's files may land on it. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open(_PATH_DEVNULL, O_RDWR | O_CLOEXEC);

    DIR *folder = opendir("/proc/self/fd");

    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        const int fd = (int)strtol(entry->d_name, NULL, 10);

        if (fd > STDERR_FILENO && fcntl(fd, F_GETFD) == 0)
            ARRAY_PUSH(inheritance->descriptors, fd);
    }
    if (folder)
        closedir(folder);
    raise_limit(RLIMIT_NOFILE, &inheritance->files);
    raise_limit(RLIMIT_FSIZE, &inheritance->file_size);
    raise_limit(RLIMIT_MEMLOCK, &inheritance->locked_memory);
    raise_limit(RLIMIT_AS, &inheritance->address_space);
    /* Each further arena would reserve much of what there is. */
    if (inheritance->address_space.rlim_max != RLIM_INFINITY)
        mallopt(M_ARENA_MAX, 1);
}

void inheritance_restore(const struct inheritance *inheritance, const struct forwarding *forwarding)
{
    setrlimit(RLIMIT_NOFILE, &inheritance->files);
    setrlimit(RLIMIT_FSIZE, &inheritance->file_size);
    setrlimit(RLIMIT_MEMLOCK, &inheritance->locked_memory);
    setrlimit(RLIMIT_AS, &inheritance->address_space);
    forwarding_restore_signals(forwarding);
}

/* The tarball may have started this one through a loader of its own. */
const char *own_command(void)
{
    static const char loader[] = "/libexec/vigil-loader";
    static char path[PATH_MAX];
    const ssize_t length = readlink("/proc/self/exe", path, sizeof path - 1);

    path[MAX(length, 0)] = '\0';
    if (!text_ends_with(path, loader))
        return "/proc/self/exe";
    memcpy(path + length - strlen(loader), "/bin/vigil", sizeof "/bin/vigil");
    return path;
}

/* LD_PRELOAD cannot hold a space or a colon, so it gets a link. That stays, for the program's
 * survivors, in a folder that nobody else can write to. */
static char *link_to_agent(const char *prefix, struct error *error)
{
    char *folder = xasprintf("/tmp/vigil-%u", geteuid()), *target = xasprintf("%s/lib", prefix);
    char *link = xasprintf("%s/%016" PRIx64, folder, hash_text(target)), *path = NULL;
    struct stat status;

    if (mkdir(folder, 0700) == 0)
        chmod(folder, 0755); /* The program may change its user. */
    if (lstat(folder, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
        !(status.st_mode & (S_IWGRP | S_IWOTH)) && (symlink(target, link) == 0 || errno == EEXIST))
        path = xasprintf("%s/" AGENT_FILE_NAME, link);
    else
        error_set(error,
                  "LD_PRELOAD cannot name %s, and %s cannot hold a link to it; move Vigil to a "
                  "path without spaces or colons",
                  target, folder);
    free(folder);
    free(target);
    free(link);
    return path;
}

char *find_agent(struct error *error)
{
    char *prefix = realpath("/proc/self/exe", NULL), *path = NULL;

    for (int i = 0; prefix && i < 2 && strrchr(prefix, '/'); i++)
        *strrchr(prefix, '/') = '\0';
    path = xasprintf("%s/lib/" AGENT_FILE_NAME, prefix ? prefix : "");

    char *found = NULL;

    if (access(path, R_OK) != 0)
        error_set(error, "%s cannot be read (%s)", path, strerror(errno));
    else
        found = strpbrk(path, ": ") ? link_to_agent(prefix, error) : xstrdup(path);
    free(prefix);
    free(path);
    return found;
}

static void explain_missing_agent(struct capture *capture, const char *program,
                                  enum preload_fit fit)
{
    static const char *const reasons[] = {
        [PRELOAD_STATIC] = "is linked statically",
        [PRELOAD_SETUID] = "is setuid or setgid",
        [PRELOAD_FOREIGN] = "is built for another architecture",
    };

    /* It would have no heap profile anyway, which its runtime explains. */
    if (fit == PRELOAD_STATIC && file_has_own_heap(program))
        return;
    if (reasons[fit] && (capture_wants(capture, PROFILE_HEAP) || fit == PRELOAD_FOREIGN))
        capture_warn_as(capture, WARNING_NO_HEAP, "no agent",
                        "%s %s, so Vigil's agent stays out of it%s.", program, reasons[fit],
                        capture_wants(capture, PROFILE_HEAP)
                            ? ": its heap is not profiled, only its resident memory"
                            : "");
}

static void set_variable(text_list *variables, char *assignment)
{
    const size_t length = strcspn(assignment, "=") + 1;

    ARRAY_EACH (variable, *variables)
        if (strncmp(*variable, assignment, length) == 0) {
            free(*variable);
            *variable = assignment;
            return;
        }
    ARRAY_PUSH(*variables, assignment);
}

/* The agent comes first, ahead of any allocator that the user preloads. */
static void add_agent(struct capture *capture, const char *program, text_list *variables,
                      const char *user_preload)
{
    const enum preload_fit fit = preload_fit(program);
    char *agent = find_agent(NULL), *others = xstrdup(user_preload ? user_preload : "");

    explain_missing_agent(capture, program, fit);
    preload_remove_agent(others);
    if (agent && fit == PRELOAD_STATIC)
        preload_for_any_platform(agent = xrealloc(agent, strlen(agent) + sizeof ANY_PLATFORM, 1));
    if (agent && fit != PRELOAD_FOREIGN)
        set_variable(variables, xasprintf("LD_PRELOAD=%s%s%s", agent, *others ? ":" : "", others));
    set_variable(variables, xasprintf(SESSION_VARIABLE "=%s", channel_session(capture->channel)));
    free(others);
    free(agent);
}

__attribute__((noreturn)) static void become_command(const struct launch *launch, int socket,
                                                     char **environment,
                                                     const struct forwarding *forwarding,
                                                     const struct inheritance *inheritance)
{
    char go;

    if (read(socket, &go, 1) != 1)
        _exit(EXIT_VIGIL_FAILED);
    inheritance_restore(inheritance, forwarding);
    /* With a slash in the name, this only adds the shell for a script that has no #! line. */
    execvpe(launch->program, launch->arguments, environment);
    send(socket, &errno, sizeof errno, MSG_NOSIGNAL);
    _exit(EXIT_CANNOT_RUN);
}

bool launch_prepare(struct launch *launch, struct capture *capture,
                    const struct forwarding *forwarding, const struct inheritance *inheritance,
                    struct error *error)
{
    text_list variables = {0};
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return FAIL(error, "cannot start %s: %s", launch->program, strerror(errno));
    for (char *const *variable = launch->environment; *variable; variable++)
        ARRAY_PUSH(variables, xstrdup(*variable));
    if (capture->channel)
        add_agent(capture, launch->program, &variables,
                  environment_value(launch->environment, "LD_PRELOAD"));
    ARRAY_PUSH(variables, NULL);
    if ((launch->pid = fork()) == 0) {
        close(ends[0]);
        become_command(launch, ends[1], variables.items, forwarding, inheritance);
    }
    if (launch->pid < 0)
        error_set(error, "cannot start %s: %s", launch->program, strerror(errno));
    close(ends[1]);
    launch->socket = ends[0];
    ARRAY_EACH (variable, variables)
        free(*variable);
    ARRAY_FREE(variables);
    return launch->pid > 0;
}

/* Or the other end of a pipe would not see the command close it. */
static void let_go_of_descriptors(struct inheritance *inheritance)
{
    const int null = open(_PATH_DEVNULL, O_RDWR | O_CLOEXEC);

    ARRAY_EACH (fd, inheritance->descriptors)
        close(*fd);
    inheritance->descriptors.count = 0;
    if (null < 0)
        return;
    dup2(null, STDIN_FILENO);
    dup2(null, STDOUT_FILENO);
    close(null);
}

/* A child that is traced stops for a signal, and gets to its exec only once the recorder runs. */
static void wait_for_exec(const struct launch *launch)
{
    siginfo_t info = {0};

    while (info.si_code != CLD_TRAPPED &&
           poll(&(struct pollfd){launch->socket, POLLIN}, 1, 10) <= 0)
        waitid(P_PID, (id_t)launch->pid, &info, WSTOPPED | WNOHANG | WNOWAIT);
}

int launch_release(struct launch *launch, struct inheritance *inheritance)
{
    int failure = 0;

    let_go_of_descriptors(inheritance);
    send(launch->socket, "", 1, MSG_NOSIGNAL);
    wait_for_exec(launch);
    if (recv(launch->socket, &failure, sizeof failure, MSG_DONTWAIT) == sizeof failure)
        launch_abandon(launch);
    else
        close(launch->socket);
    return failure;
}

void launch_abandon(struct launch *launch)
{
    close(launch->socket);
    waitpid(launch->pid, NULL, 0);
}
