#include "capture/tasks/phase_socket.h"

#include "base/text/escape.h"
#include "capture/tasks/discovery.h"
#include "capture/tasks/markers.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { MOST_CONNECTIONS = 1024, MOST_IN_A_PASS = 4096 };

struct connection {
    int fd;
    pid_t pid;
    bool is_of_tree, is_owner, awaits_files;
    bool has_synced; /* Its heap has been read for the markers up to the next with a name. */
};

struct phase_socket {
    int listener, events;
    ARRAY(struct connection) connections;
    int64_t pass, received; /* the `now` of the latest pass, and its messages so far */
    /* The message that is to be handled. */
    size_t sender;
    int64_t time;
    char text[MESSAGE_MAX_NAME + 80];
};

static bool watch(const struct phase_socket *phases, int fd)
{
    return epoll_ctl(phases->events, EPOLL_CTL_ADD, fd,
                     &(struct epoll_event){EPOLLIN, {.fd = fd}}) == 0;
}

static socklen_t address_of(pid_t ancestor, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){AF_UNIX};
    return (socklen_t)offsetof(struct sockaddr_un, sun_path[1]) +
           (socklen_t)snprintf(address->sun_path + 1, sizeof address->sun_path - 1,
                               "vigil-phases-%d", ancestor);
}

void phase_socket_wait_for(pid_t ancestor)
{
    enum { PATIENCE_MS = 200 };
    struct sockaddr_un address;
    const socklen_t length = address_of(ancestor, &address);
    const int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0)
        return;
    if (connect(fd, (struct sockaddr *)&address, length) == 0 &&
        send(fd, "sync", 4, MSG_NOSIGNAL) > 0)
        poll(&(struct pollfd){fd, POLLIN}, 1, PATIENCE_MS);
    close(fd);
}

struct phase_socket *phase_socket_open(pid_t ancestor)
{
    struct phase_socket *phases = NEW(struct phase_socket);
    struct sockaddr_un address;
    const socklen_t length = address_of(ancestor, &address);

    phases->events = epoll_create1(EPOLL_CLOEXEC);
    phases->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    /* Without the name it still serves the program that started the recorder. */
    if (bind(phases->listener, (struct sockaddr *)&address, length) == 0 &&
        listen(phases->listener, SOMAXCONN) == 0)
        watch(phases, phases->listener);
    return phases;
}

void phase_socket_close(struct phase_socket *phases)
{
    if (!phases)
        return;
    if (phases->listener >= 0)
        close(phases->listener);
    close(phases->events);
    ARRAY_EACH (connection, phases->connections)
        close(connection->fd);
    ARRAY_FREE(phases->connections);
    free(phases);
}

static void add(struct phase_socket *phases, struct connection connection)
{
    if (phases->connections.count < MOST_CONNECTIONS && watch(phases, connection.fd))
        ARRAY_PUSH(phases->connections, connection);
    else
        close(connection.fd);
}

void phase_socket_adopt(struct phase_socket *phases, int fd, pid_t pid)
{
    add(phases, (struct connection){fd, pid, true, true});
}

int phase_socket_fd(const struct phase_socket *phases)
{
    return phases ? phases->events : -1;
}

static void drop(struct phase_socket *phases, size_t index)
{
    epoll_ctl(phases->events, EPOLL_CTL_DEL, phases->connections.items[index].fd, NULL);
    close(phases->connections.items[index].fd);
    phases->connections.items[index] = phases->connections.items[--phases->connections.count];
}

void phase_socket_end(struct phase_socket *phases)
{
    if (!phases)
        return;
    close(phases->listener);
    phases->listener = -1;
    for (size_t i = phases->connections.count; i-- > 0;)
        if (!phases->connections.items[i].awaits_files)
            drop(phases, i);
}

static void admit(struct phase_socket *phases)
{
    const int fd = accept4(phases->listener, NULL, NULL, SOCK_CLOEXEC);
    struct ucred peer = {0};

    if (fd < 0)
        return;
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    add(phases, (struct connection){fd, peer.pid});
}

static bool receive_from(struct phase_socket *phases, int fd)
{
    const ssize_t size = recv(fd, phases->text, sizeof phases->text - 1, MSG_DONTWAIT);

    for (phases->sender = 0; phases->connections.items[phases->sender].fd != fd;)
        phases->sender++;
    if (size == 0 || (size < 0 && errno != EAGAIN))
        drop(phases, phases->sender);
    phases->text[MAX(size, 0)] = '\0';
    return size > 0;
}

int64_t phase_socket_receive(struct phase_socket *phases, int64_t now)
{
    struct epoll_event event;

    if (!phases)
        return INT64_MAX;
    phases->received = now == phases->pass ? phases->received : 0;
    phases->pass = now;
    while (phases->received++ < MOST_IN_A_PASS && epoll_wait(phases->events, &event, 1, 0) == 1) {
        if (event.data.fd == phases->listener) {
            admit(phases);
        } else if (receive_from(phases, event.data.fd)) {
            phases->time = text_starts_with(phases->text, "phase ")
                               ? strtoll(phases->text + 6, NULL, 10)
                               : now;
            return MIN(phases->time, now);
        }
    }
    return INT64_MAX;
}

static void answer(const struct connection *to, const char *text)
{
    send(to->fd, text, strlen(text), MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void on_phase(struct capture *capture, struct connection *sender, struct process *process,
                     char *text, int64_t time)
{
    const int64_t now = clock_now();
    struct allocation_totals totals;

    strtoll(text, &text, 10);
    totals.objects = strtoull(text, &text, 10);
    totals.bytes = strtoull(text, &text, 10);
    if (process && totals.bytes)
        markers_count_own_heap(capture, process, totals, true);
    text += *text == ' ';
    if (!sender->has_synced)
        markers_read_heaps(capture);
    sender->has_synced &= !*text;
    /* The time is wrong if the program lives in a time namespace. */
    markers_phase_as_read(capture, process, text,
                          time < capture->origin || time > now ? now : time);
}

void phase_socket_handle(struct capture *capture)
{
    struct phase_socket *phases = capture->phases;
    struct connection *sender = &phases->connections.items[phases->sender];
    const bool is_hello = strcmp(phases->text, "hello") == 0;

    if (!sender->is_of_tree && !tree_process(capture->tree, sender->pid))
        discover_all(capture);

    struct process *process = tree_process(capture->tree, sender->pid);

    if (!(sender->is_of_tree |= process != NULL)) {
        drop(phases, phases->sender);
    } else if (text_starts_with(phases->text, "phase ")) {
        on_phase(capture, sender, process, phases->text + 6, phases->time);
    } else if (is_hello || strcmp(phases->text, "sync") == 0) {
        if (process && is_hello)
            discover_image(capture, process);
        if (process)
            runtimes_read_heap(capture, process, true);
        sender->has_synced = !is_hello;
        answer(sender, is_hello && capture_wants(capture, PROFILE_HEAP) ? "ok heap" : "ok");
    } else if (strcmp(phases->text, "stop") == 0 && sender->is_owner) {
        capture->stop_requested = sender->awaits_files = true;
    }
}
