/* Complaints, and input that is known at the start, go through files in memory. So only the output
 * needs watching, and starting never waits for the tool. */
#include "report/tool.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text/escape.h"
#include "base/text/units.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { READ_STEP = 1 << 16, MOST_OUTPUT = 64 << 20 };

static char **clean_environment(void)
{
    static const char *const dropped[] = {"LD_PRELOAD=", "CPUPROFILE", "HEAPPROFILE",
                                          "HEAP_PROFILE_", "VIGIL_"};
    ARRAY(char *) kept = {0};

    for (char **entry = environ; entry && *entry; entry++) {
        size_t i = 0;

        while (i < COUNT(dropped) && !text_starts_with(*entry, dropped[i]))
            i++;
        if (i == COUNT(dropped))
            ARRAY_PUSH(kept, *entry);
    }
    ARRAY_PUSH(kept, NULL);
    return kept.items;
}

/* In a process group of its own, out of reach of a Ctrl-C that is meant for the program. */
static int spawn(pid_t *pid, char *const argv[], const int streams[3])
{
    char **environment = clean_environment();
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    struct sigaction usual;
    sigset_t blocked;

    sigemptyset(&blocked);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &blocked);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
    posix_spawn_file_actions_init(&actions);
    for (int fd = 0; fd < 3; fd++)
        posix_spawn_file_actions_adddup2(&actions, streams[fd], fd);

    /* Being ignored is inherited, and unlike being blocked it outlasts a wrapper script. */
    sigaction(SIGPROF, &(struct sigaction){.sa_handler = SIG_IGN}, &usual);

    const int cause = posix_spawnp(pid, argv[0], &actions, &attributes, argv, environment);

    sigaction(SIGPROF, &usual, NULL);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    free(environment);
    return cause;
}

/* Moves a new descriptor clear of the standard streams, which may be closed. */
static int above_streams(int fd)
{
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;

    const int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);

    close(fd);
    return moved;
}

/* Returns the tool's end, or -1. */
static int open_input(const struct buffer *input, int *feed)
{
    int ends[2] = {-1, -1};

    if (!input)
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
    else
        ends[0] = memfd_create("input", MFD_CLOEXEC);
    *feed = above_streams(ends[1]);
    return above_streams(ends[0]);
}

bool tool_start(struct tool *tool, char *const argv[], const struct buffer *input,
                int64_t time_limit)
{
    int ends[2], feed;

    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;

    const int streams[] = {open_input(input, &feed), above_streams(ends[1]),
                           above_streams(memfd_create("complaints", MFD_CLOEXEC))};
    const bool ready = streams[0] >= 0 && streams[1] >= 0 && streams[2] >= 0 &&
                       (!input || (write_fully(streams[0], input->bytes, input->size) &&
                                   lseek(streams[0], 0, SEEK_SET) == 0));

    *tool = (struct tool){
        argv[0], 0, ends[0], streams[2], time_limit, clock_now() + time_limit, MOST_OUTPUT, feed};

    const int cause = ready ? spawn(&tool->pid, argv, streams) : errno;

    close(streams[0]);
    close(streams[1]);
    if (cause) {
        close(tool->output);
        close(tool->complaints);
        tool_end_input(tool, 0);
    }
    errno = cause;
    return !cause;
}

void tool_feed(struct tool *tool, const struct buffer *input)
{
    send(tool->feed, input->bytes, input->size, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void tool_end_input(struct tool *tool, int64_t time_limit)
{
    if (tool->feed >= 0)
        close(tool->feed);
    tool->feed = -1;
    tool->time_limit = time_limit;
    tool->deadline = clock_now() + time_limit;
}

/* False if the output did not end in time. What is there already is read even past the deadline. */
static bool read_output(const struct tool *tool, struct buffer *output)
{
    while (output->size < tool->most_output) {
        const int64_t left = MAX(tool->deadline - clock_now(), 0);
        const struct timespec wait = timespec_of(left);
        const int ready = ppoll(&(struct pollfd){tool->output, POLLIN}, 1, &wait, NULL);

        if (ready < 0 && errno == EINTR)
            continue;
        if (ready <= 0)
            return false;

        const ssize_t got = read(tool->output, buffer_reserve(output, READ_STEP), READ_STEP);

        if (got <= 0)
            return got == 0;
        output->size += (size_t)got;
    }
    return false;
}

/* A tool that has closed its output has all but ended, and is given until the deadline to. */
static bool reap(const struct tool *tool, int *status)
{
    const struct timespec pause = timespec_of(100 * MICROSECOND);

    while (waitpid(tool->pid, status, WNOHANG) == 0) {
        if (clock_now() > tool->deadline)
            return false;
        nanosleep(&pause, NULL);
    }
    return true;
}

bool tool_finish(struct tool *tool, struct buffer *output, struct error *error)
{
    char complaint[200] = "";
    int status = 0;
    const bool in_time = read_output(tool, output) && reap(tool, &status);

    if (!in_time) {
        kill(-tool->pid, SIGKILL);
        while (waitpid(tool->pid, NULL, 0) < 0 && errno == EINTR)
            continue;
    }
    if (pread(tool->complaints, complaint, sizeof complaint - 1, 0) > 0)
        complaint[strcspn(complaint, "\n")] = '\0';
    close(tool->output);
    close(tool->complaints);
    if (!in_time && output->size >= tool->most_output)
        return FAIL(error, "%s printed over %s", tool->name,
                    format_bytes((int64_t)tool->most_output).text);
    if (!in_time)
        return FAIL(error, "%s took over %s", tool->name, format_duration(tool->time_limit).text);
    if (WIFSIGNALED(status))
        return FAIL(error, "%s ended by a signal: %s", tool->name, strsignal(WTERMSIG(status)));
    return !status || FAIL(error, "%s failed with status %d%s%s", tool->name, WEXITSTATUS(status),
                           *complaint ? ": " : "", complaint);
}
