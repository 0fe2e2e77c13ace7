#include "net/http_server.h"

#include "base/array.h"
#include "base/clock.h"
#include "net/optional.h"

#include <poll.h>

bool http_client_has_left(const struct http_request *request)
{
    return poll(&(struct pollfd){request->fd, POLLRDHUP}, 1, 0) == 1;
}

#if __has_include(<microhttpd.h>)
#include <microhttpd.h>
#include <pthread.h>

#define TIME_TO_ASK (5 * SECOND)
#define TIME_TO_READ (30 * SECOND)
#define TIME_TO_READ_AT_THE_END SECOND

enum { MOST_CLIENTS = 128, CLIENT_MEMORY = 32 << 10, LARGEST_BODY = 1 << 20 };

#define FUNCTIONS(X)                   \
    X(MHD_start_daemon)                \
    X(MHD_quiesce_daemon)              \
    X(MHD_stop_daemon)                 \
    X(MHD_get_connection_info)         \
    X(MHD_lookup_connection_value)     \
    X(MHD_create_response_from_buffer) \
    X(MHD_add_response_header)         \
    X(MHD_queue_response)              \
    X(MHD_destroy_response)

static struct {
    FUNCTIONS(OPTIONAL_POINTER)
} library;

enum stage { ASKING, HANDLED, ANSWERED };

struct client {
    int fd;
    enum stage stage;
    int64_t deadline;
    size_t body_size;
};

struct http_server {
    struct MHD_Daemon *daemon;
    http_handler *handler;
    void *context;
    pthread_t warden;
    pthread_mutex_t lock; /* for all that follows, and the clients' stages and deadlines */
    pthread_cond_t changed;
    ARRAY(struct client *) clients;
    bool is_stopping;
};

bool http_server_load(struct error *error)
{
#define ENTRY(name) OPTIONAL_ENTRY(library, name)
    static const struct optional_function functions[] = {FUNCTIONS(ENTRY){0}};

    return optional_load(
        &(struct optional_library){
            "--listen", "libmicrohttpd12", {"libmicrohttpd.so.12"}, functions},
        error);
}

const char *http_argument(const struct http_request *request, const char *name)
{
    return library.MHD_lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, name);
}

const char *http_header(const struct http_request *request, const char *name)
{
    return library.MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

static void advance(struct http_server *server, struct client *client, enum stage stage)
{
    pthread_mutex_lock(&server->lock);
    client->stage = stage;
    client->deadline = clock_now() + (server->is_stopping ? TIME_TO_READ_AT_THE_END : TIME_TO_READ);
    pthread_cond_signal(&server->changed);
    pthread_mutex_unlock(&server->lock);
}

/* So that connections which say nothing cannot take every place. */
static void make_room(struct http_server *server)
{
    struct client *oldest = NULL;

    ARRAY_EACH (client, server->clients)
        if ((*client)->stage == ASKING && (*client)->deadline &&
            (!oldest || (*client)->deadline < oldest->deadline))
            oldest = *client;
    if (oldest && server->clients.count >= MOST_CLIENTS * 3 / 4)
        oldest->deadline = 0;
}

/* A connection is announced as closed before its descriptor is. */
static void note_connection(void *context, struct MHD_Connection *connection, void **own,
                            enum MHD_ConnectionNotificationCode code)
{
    struct http_server *server = context;

    pthread_mutex_lock(&server->lock);
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        struct client *client = *own = NEW(struct client);

        client->fd = library.MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)
                         ->connect_fd;
        client->deadline = clock_now() + TIME_TO_ASK;
        make_room(server);
        ARRAY_PUSH(server->clients, client);
    } else {
        for (size_t i = server->clients.count; i-- > 0;)
            if (server->clients.items[i] == *own)
                server->clients.items[i] = server->clients.items[--server->clients.count];
        free(*own);
    }
    pthread_cond_signal(&server->changed);
    pthread_mutex_unlock(&server->lock);
}

/* The library's own timeout starts again with every byte, so it would not stop a trickle. */
static void *enforce_deadlines(void *context)
{
    struct http_server *server = context;

    pthread_setname_np(pthread_self(), "vigil-listen");
    pthread_mutex_lock(&server->lock);
    for (bool is_needed = true; is_needed;) {
        const int64_t now = clock_now();
        int64_t next = now + TIME_TO_READ;

        is_needed = !server->is_stopping;
        ARRAY_EACH (each, server->clients) {
            const struct client *client = *each;
            const bool is_late = client->stage != HANDLED && client->deadline <= now;

            if (is_late)
                shutdown(client->fd, SHUT_RDWR);
            else if (client->stage != HANDLED)
                next = MIN(next, client->deadline);
            is_needed |= !is_late;
        }

        const struct timespec until = timespec_of(next);

        if (is_needed)
            pthread_cond_clockwait(&server->changed, &server->lock, CLOCK_MONOTONIC, &until);
    }
    pthread_mutex_unlock(&server->lock);
    return NULL;
}

static enum MHD_Result respond(struct MHD_Connection *connection, struct http_response *response)
{
    struct MHD_Response *made = library.MHD_create_response_from_buffer(
        response->body.size, buffer_text(&response->body), MHD_RESPMEM_MUST_FREE);

    if (!made) {
        buffer_free(&response->body);
        return MHD_NO;
    }
    for (size_t i = 0; i < COUNT(response->headers) && response->headers[i][0]; i++)
        library.MHD_add_response_header(made, response->headers[i][0], response->headers[i][1]);
    library.MHD_add_response_header(made, "Connection", "close");

    const enum MHD_Result result = library.MHD_queue_response(connection, response->status, made);

    library.MHD_destroy_response(made);
    return result;
}

/* Called after the headers, for each part of the body, and after the body. */
static enum MHD_Result handle(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *part,
                              size_t *part_size, void **state)
{
    struct http_server *server = context;
    struct client *client =
        library.MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
            ->socket_context;
    const struct http_request request = {method, path, connection, client->fd};
    const char *length = http_header(&request, "Content-Length");
    struct http_response response = {MHD_HTTP_OK};

    (void)version, (void)part;
    if (!*state && length && strtoull(length, NULL, 10) > LARGEST_BODY)
        return respond(connection, &(struct http_response){413});
    if (!*state || *part_size) {
        *state = client;
        client->body_size += *part_size;
        *part_size = 0;
        return client->body_size <= LARGEST_BODY ? MHD_YES : MHD_NO;
    }
    advance(server, client, HANDLED);
    server->handler(server->context, &request, &response);
    advance(server, client, ANSWERED);
    return respond(connection, &response);
}

static void stop_warden(struct http_server *server)
{
    const int64_t now = clock_now();

    pthread_mutex_lock(&server->lock);
    server->is_stopping = true;
    ARRAY_EACH (client, server->clients)
        (*client)->deadline = (*client)->stage == ASKING ? 0 : now + TIME_TO_READ_AT_THE_END;
    pthread_cond_signal(&server->changed);
    pthread_mutex_unlock(&server->lock);
    pthread_join(server->warden, NULL);
}

struct http_server *http_server_start(int socket, http_handler *handler, void *context,
                                      struct error *error)
{
    struct http_server *server = NEW(struct http_server);

    *server = (struct http_server){.handler = handler, .context = context};
    pthread_mutex_init(&server->lock, NULL);
    pthread_cond_init(&server->changed, NULL);
    if (pthread_create(&server->warden, NULL, enforce_deadlines, server) == 0) {
        server->daemon = library.MHD_start_daemon(
            MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC, 0, NULL,
            NULL, handle, server, MHD_OPTION_LISTEN_SOCKET, socket, MHD_OPTION_CONNECTION_LIMIT,
            (unsigned)MOST_CLIENTS, MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CLIENT_MEMORY,
            MHD_OPTION_NOTIFY_CONNECTION, note_connection, server, MHD_OPTION_END);
        if (server->daemon)
            return server;
        stop_warden(server);
    }
    error_set(error, "no thread could be started to listen (ulimit -u)");
    free(server);
    return NULL;
}

void http_server_stop(struct http_server *server)
{
    const int socket = library.MHD_quiesce_daemon(server->daemon);

    stop_warden(server);
    library.MHD_stop_daemon(server->daemon);
    close(socket);
    ARRAY_FREE(server->clients);
    free(server);
}

#else
#pragma GCC diagnostic ignored "-Wunused-parameter"

bool http_server_load(struct error *error)
{
    return FAIL(error, "--listen needs a Vigil that was built with libmicrohttpd's headers; "
                       "install them (on Debian: apt install libmicrohttpd-dev) and build again");
}

const char *http_argument(const struct http_request *request, const char *name)
{
    return NULL;
}

const char *http_header(const struct http_request *request, const char *name)
{
    return NULL;
}

struct http_server *http_server_start(int socket, http_handler *handler, void *context,
                                      struct error *error)
{
    return NULL;
}

void http_server_stop(struct http_server *server)
{
}
#endif
