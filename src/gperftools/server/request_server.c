#include "gperftools/server/request_server.h"

#include "base/clock.h"
#include "gperftools/server/profile_requests.h"

#include <errno.h>
#include <fcntl.h>
#include <paths.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* A program that starts and stops in a loop keeps one recorder. */
#define LINGER SECOND

enum { TENDING_INTERVAL_MS = 50, MOST_PROFILES = 10000 };

struct request_server {
    struct recorder_access recorder;
    struct capture_options options;
    pid_t first; /* the process that started a recorder on demand, until it has ended */
    int socket, closing;
    pthread_t thread;
    ARRAY(struct profile_request *) wanted;
    int64_t last_busy;
};

static struct profile_request **find_wanted(struct request_server *server, pid_t pid,
                                            enum profile_request_kind kind)
{
    ARRAY_EACH (wanted, server->wanted)
        if ((*wanted)->owner.pid == pid && (*wanted)->kind == kind)
            return wanted;
    return NULL;
}

static void remove_wanted(struct request_server *server, struct profile_request **wanted)
{
    profile_request_free(*wanted);
    *wanted = server->wanted.items[--server->wanted.count];
}

/* For a process that can no longer ask. */
static void settle(struct request_server *server, struct profile_request **wanted,
                   const char *reason)
{
    struct outcome outcome = {0};

    if ((*wanted)->kind == REQUESTED_TIME)
        profile_request_write_time(*wanted, &outcome);
    else if ((*wanted)->kind == REQUESTED_HEAP)
        profile_request_dump_heap(*wanted, reason, &outcome);
    outcome_print(&outcome);
    remove_wanted(server, wanted);
}

static const char *refusal(const struct request_server *server, struct ucred peer,
                           const struct request *request)
{
    const unsigned needed = request->type == REQUEST_START_CPU    ? PROFILE_CPU
                            : request->type == REQUEST_START_WALL ? PROFILE_WALL
                            : request->type == REQUEST_START_HEAP ? PROFILE_HEAP
                                                                  : 0;

    if (needed & ~server->options.profiles)
        return needed == PROFILE_CPU    ? "the recording that it is part of lacks --cpu"
               : needed == PROFILE_WALL ? "the recording that it is part of lacks --wall"
                                        : "the recording that it is part of lacks --heap";
    if (geteuid() != 0 && peer.uid != geteuid())
        return "the recorder belongs to another user";
    if (needed && *request->path != '/')
        return "its path is not absolute";
    return server->wanted.count >= MOST_PROFILES ? "too many processes are being profiled" : NULL;
}

static void start(struct request_server *server, struct ucred peer, const struct request *request,
                  struct outcome *outcome)
{
    const char *why = refusal(server, peer, request);

    if (why) {
        outcome->error = ENOTSUP;
        buffer_printf(&outcome->text, "vigil: no profile %s: %s", request->path, why);
        return;
    }

    struct profile_request *wanted = profile_request_open(&server->recorder, peer, request);
    struct profile_request **before_exec = find_wanted(server, peer.pid, wanted->kind);

    if (before_exec && (((*before_exec)->request.flags & REQUEST_ONLY_IF_USED) ||
                        strcmp((*before_exec)->request.path, request->path) == 0))
        remove_wanted(server, before_exec);
    else if (before_exec)
        settle(server, before_exec, "exec");
    ARRAY_PUSH(server->wanted, wanted);
}

static void carry_out(struct request_server *server, struct ucred peer,
                      const struct request *request, struct outcome *outcome)
{
    const enum request_type type = request->type;
    struct profile_request **wanted =
        find_wanted(server, peer.pid, type > REQUEST_START_HEAP ? REQUESTED_HEAP : REQUESTED_TIME);

    if (type <= REQUEST_START_WALL || type == REQUEST_START_HEAP)
        start(server, peer, request, outcome);
    else if (!wanted)
        outcome->error = ENOENT;
    else if (type == REQUEST_COUNT_CPU)
        profile_request_count_samples(*wanted, outcome);
    else if (type == REQUEST_FLUSH_CPU || type == REQUEST_STOP_CPU)
        profile_request_write_time(*wanted, outcome);
    else if (type == REQUEST_PRINT_HEAP)
        profile_request_print_heap(*wanted, outcome);
    else
        profile_request_dump_heap(
            *wanted, type == REQUEST_DUMP_HEAP || *request->reason ? request->reason : NULL,
            outcome);
    if (type == REQUEST_FLUSH_CPU && !outcome->error)
        outcome->text.size = 0;
    if (wanted && (type == REQUEST_STOP_CPU || type == REQUEST_STOP_HEAP))
        remove_wanted(server, wanted);
}

static void serve(struct request_server *server, int fd)
{
    const struct timeval patience = {.tv_sec = 1};
    struct outcome outcome = {0};
    struct request request;
    struct ucred peer;

    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) != 0 ||
        (geteuid() != 0 && peer.uid != geteuid() && peer.uid != 0) ||
        recv(fd, &request, sizeof request, MSG_WAITALL) != sizeof request ||
        request.key.secret != server->recorder.key.secret || peer.pid <= 0 ||
        request.type < REQUEST_STAND_BY || request.type > REQUEST_STOP_HEAP)
        return;
    request.reason[sizeof request.reason - 1] = request.path[sizeof request.path - 1] = '\0';
    carry_out(server, peer, &request, &outcome);

    const struct answer answer = {outcome.error, (uint32_t)outcome.text.size, outcome.count};

    if (send(fd, &answer, sizeof answer, MSG_NOSIGNAL) == sizeof answer && outcome.text.size)
        send(fd, outcome.text.bytes, outcome.text.size, MSG_NOSIGNAL);
    buffer_free(&outcome.text);
}

static bool serve_next(struct request_server *server)
{
    const int fd = accept4(server->socket, NULL, NULL, SOCK_CLOEXEC);

    if (fd < 0)
        return false;
    serve(server, fd);
    close(fd);
    server->last_busy = clock_now();
    return true;
}

/* Whoever reads the program's standard error waits for its files, but not for its daemons'. */
static void let_go_of_standard_error(void)
{
    const int null = open(_PATH_DEVNULL, O_WRONLY | O_CLOEXEC);

    if (null >= 0) {
        dup2(null, STDERR_FILENO);
        close(null);
    }
}

/* Returns whether the recorder is still needed. */
static bool tend(struct request_server *server)
{
    const bool has_first_ended = server->first && kill(server->first, 0) != 0 && errno == ESRCH;

    for (size_t i = server->wanted.count; i-- > 0;)
        if (profile_request_is_orphaned(server->wanted.items[i]))
            settle(server, &server->wanted.items[i], "Exiting");
        else
            profile_request_tend(server->wanted.items[i]);
    if (server->wanted.count)
        server->last_busy = clock_now();
    if (has_first_ended) {
        let_go_of_standard_error();
        server->first = 0;
    }
    return !server->options.is_on_demand || clock_now() < server->last_busy + LINGER;
}

static void *work(void *context)
{
    struct request_server *server = context;
    struct pollfd fds[] = {{server->socket, POLLIN}, {server->closing, POLLIN}};

    pthread_setname_np(pthread_self(), "vigil-requests");
    while (!fds[1].revents && tend(server)) {
        poll(fds, COUNT(fds),
             server->wanted.count || server->options.is_on_demand ? TENDING_INTERVAL_MS : -1);
        if (fds[0].revents && !serve_next(server))
            poll(&fds[1], 1, TENDING_INTERVAL_MS);
    }
    /* Whoever comes from now on starts a recorder of its own. */
    close(server->socket);
    if (!fds[1].revents)
        live_reader_request_stop(server->recorder.live_reader);
    while (server->wanted.count)
        settle(server, server->wanted.items, "Exiting");
    return NULL;
}

struct request_server *request_server_open(const struct recorder_access *recorder,
                                           const struct capture_options *options)
{
    struct sockaddr_un address;

    if (!recorder->key.secret)
        return NULL;

    struct request_server *server = NEW(struct request_server);
    const socklen_t length = request_address(&recorder->key, &address);

    *server =
        (struct request_server){*recorder,
                                *options,
                                options->is_on_demand ? recorder->root : 0,
                                socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                                eventfd(0, EFD_CLOEXEC),
                                .last_busy = clock_now()};
    if (server->closing >= 0 && bind(server->socket, (struct sockaddr *)&address, length) == 0 &&
        listen(server->socket, SOMAXCONN) == 0 &&
        pthread_create(&server->thread, NULL, work, server) == 0)
        return server;
    close(server->socket);
    close(server->closing);
    free(server);
    return NULL;
}

void request_server_close(struct request_server *server)
{
    if (!server)
        return;
    eventfd_write(server->closing, 1);
    pthread_join(server->thread, NULL);
    close(server->closing);
    ARRAY_FREE(server->wanted);
    free(server);
}
