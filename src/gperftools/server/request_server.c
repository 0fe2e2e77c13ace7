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

enum { TENDING_INTERVAL_MS = 50, MOST_ORDERS = 10000 };

struct order_desk {
    struct recorder_access recorder;
    struct capture_options options;
    pid_t first; /* the process that started a recorder on demand, until it has ended */
    int socket, closing;
    pthread_t thread;
    ARRAY(struct order *) orders;
    int64_t last_busy;
};

static struct order **find_order(struct order_desk *desk, pid_t pid, enum order_kind kind)
{
    ARRAY_EACH (order, desk->orders)
        if ((*order)->owner.pid == pid && (*order)->kind == kind)
            return order;
    return NULL;
}

static void remove_order(struct order_desk *desk, struct order **order)
{
    order_free(*order);
    *order = desk->orders.items[--desk->orders.count];
}

/* For a process that can no longer ask. */
static void settle(struct order_desk *desk, struct order **order, const char *reason)
{
    struct outcome outcome = {0};

    if ((*order)->kind == ORDER_TIME)
        order_write_time(*order, &outcome);
    else if ((*order)->kind == ORDER_HEAP)
        order_dump_heap(*order, reason, &outcome);
    outcome_print(&outcome);
    remove_order(desk, order);
}

static const char *refusal(const struct order_desk *desk, struct ucred peer,
                           const struct request *request)
{
    const unsigned needed = request->type == REQUEST_START_CPU    ? PROFILE_CPU
                            : request->type == REQUEST_START_WALL ? PROFILE_WALL
                            : request->type == REQUEST_START_HEAP ? PROFILE_HEAP
                                                                  : 0;

    if (needed & ~desk->options.profiles)
        return needed == PROFILE_CPU    ? "the recording that it is part of lacks --cpu"
               : needed == PROFILE_WALL ? "the recording that it is part of lacks --wall"
                                        : "the recording that it is part of lacks --heap";
    if (geteuid() != 0 && peer.uid != geteuid())
        return "the recorder belongs to another user";
    if (needed && *request->path != '/')
        return "its path is not absolute";
    return desk->orders.count >= MOST_ORDERS ? "too many processes are being profiled" : NULL;
}

static void start(struct order_desk *desk, struct ucred peer, const struct request *request,
                  struct outcome *outcome)
{
    const char *why = refusal(desk, peer, request);

    if (why) {
        outcome->error = ENOTSUP;
        buffer_printf(&outcome->text, "vigil: no profile %s: %s", request->path, why);
        return;
    }

    struct order *order = order_open(&desk->recorder, peer, request);
    struct order **before_exec = find_order(desk, peer.pid, order->kind);

    if (before_exec && (((*before_exec)->request.flags & REQUEST_ONLY_IF_USED) ||
                        strcmp((*before_exec)->request.path, request->path) == 0))
        remove_order(desk, before_exec);
    else if (before_exec)
        settle(desk, before_exec, "exec");
    ARRAY_PUSH(desk->orders, order);
}

static void carry_out(struct order_desk *desk, struct ucred peer, const struct request *request,
                      struct outcome *outcome)
{
    const enum request_type type = request->type;
    struct order **order =
        find_order(desk, peer.pid, type > REQUEST_START_HEAP ? ORDER_HEAP : ORDER_TIME);

    if (type <= REQUEST_START_WALL || type == REQUEST_START_HEAP)
        start(desk, peer, request, outcome);
    else if (!order)
        outcome->error = ENOENT;
    else if (type == REQUEST_COUNT_CPU)
        order_count_samples(*order, outcome);
    else if (type == REQUEST_FLUSH_CPU || type == REQUEST_STOP_CPU)
        order_write_time(*order, outcome);
    else if (type == REQUEST_PRINT_HEAP)
        order_print_heap(*order, outcome);
    else
        order_dump_heap(*order,
                        type == REQUEST_DUMP_HEAP || *request->reason ? request->reason : NULL,
                        outcome);
    if (type == REQUEST_FLUSH_CPU && !outcome->error)
        outcome->text.size = 0;
    if (order && (type == REQUEST_STOP_CPU || type == REQUEST_STOP_HEAP))
        remove_order(desk, order);
}

static void serve(struct order_desk *desk, int fd)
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
        request.key.secret != desk->recorder.key.secret || peer.pid <= 0 ||
        request.type < REQUEST_STAND_BY || request.type > REQUEST_STOP_HEAP)
        return;
    request.reason[sizeof request.reason - 1] = request.path[sizeof request.path - 1] = '\0';
    carry_out(desk, peer, &request, &outcome);

    const struct answer answer = {outcome.error, (uint32_t)outcome.text.size, outcome.count};

    if (send(fd, &answer, sizeof answer, MSG_NOSIGNAL) == sizeof answer && outcome.text.size)
        send(fd, outcome.text.bytes, outcome.text.size, MSG_NOSIGNAL);
    buffer_free(&outcome.text);
}

static bool serve_next(struct order_desk *desk)
{
    const int fd = accept4(desk->socket, NULL, NULL, SOCK_CLOEXEC);

    if (fd < 0)
        return false;
    serve(desk, fd);
    close(fd);
    desk->last_busy = clock_now();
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
static bool tend(struct order_desk *desk)
{
    const bool has_first_ended = desk->first && kill(desk->first, 0) != 0 && errno == ESRCH;

    for (size_t i = desk->orders.count; i-- > 0;)
        if (order_is_orphaned(desk->orders.items[i]))
            settle(desk, &desk->orders.items[i], "Exiting");
        else
            order_tend(desk->orders.items[i]);
    if (desk->orders.count)
        desk->last_busy = clock_now();
    if (has_first_ended) {
        let_go_of_standard_error();
        desk->first = 0;
    }
    return !desk->options.is_on_demand || clock_now() < desk->last_busy + LINGER;
}

static void *work(void *context)
{
    struct order_desk *desk = context;
    struct pollfd fds[] = {{desk->socket, POLLIN}, {desk->closing, POLLIN}};

    pthread_setname_np(pthread_self(), "vigil-orders");
    while (!fds[1].revents && tend(desk)) {
        poll(fds, COUNT(fds),
             desk->orders.count || desk->options.is_on_demand ? TENDING_INTERVAL_MS : -1);
        if (fds[0].revents && !serve_next(desk))
            poll(&fds[1], 1, TENDING_INTERVAL_MS);
    }
    /* Whoever comes from now on starts a recorder of its own. */
    close(desk->socket);
    if (!fds[1].revents)
        tap_request_stop(desk->recorder.tap);
    while (desk->orders.count)
        settle(desk, desk->orders.items, "Exiting");
    return NULL;
}

struct order_desk *order_desk_open(const struct recorder_access *recorder,
                                   const struct capture_options *options)
{
    struct sockaddr_un address;

    if (!recorder->key.secret)
        return NULL;

    struct order_desk *desk = NEW(struct order_desk);
    const socklen_t length = request_address(&recorder->key, &address);

    *desk = (struct order_desk){*recorder,
                                *options,
                                options->is_on_demand ? recorder->root : 0,
                                socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                                eventfd(0, EFD_CLOEXEC),
                                .last_busy = clock_now()};
    if (desk->closing >= 0 && bind(desk->socket, (struct sockaddr *)&address, length) == 0 &&
        listen(desk->socket, SOMAXCONN) == 0 &&
        pthread_create(&desk->thread, NULL, work, desk) == 0)
        return desk;
    close(desk->socket);
    close(desk->closing);
    free(desk);
    return NULL;
}

void order_desk_close(struct order_desk *desk)
{
    if (!desk)
        return;
    eventfd_write(desk->closing, 1);
    pthread_join(desk->thread, NULL);
    close(desk->closing);
    ARRAY_FREE(desk->orders);
    free(desk);
}
