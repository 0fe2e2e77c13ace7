/* HTTP through libmicrohttpd: one request to a connection, and a thread for each. A client that is
 * slow to ask or to read is cut off, and the sizes of requests are bounded. */
#ifndef VIGIL_NET_HTTP_SERVER_H
#define VIGIL_NET_HTTP_SERVER_H

#include "base/buffer.h"
#include "base/error.h"

struct http_request {
    const char *method, *path;
    struct MHD_Connection *connection; /* private */
    int fd;
};

struct http_response {
    unsigned status;
    const char *headers[6][2]; /* names and values, up to the first NULL */
    struct buffer body;
};

/* NULL if it is absent. */
const char *http_argument(const struct http_request *request, const char *name);
const char *http_header(const struct http_request *request, const char *name);
bool http_client_has_left(const struct http_request *request);

/* May take as long as it likes, on several threads at once. A request's body is thrown away. */
typedef void http_handler(void *context, const struct http_request *request,
                          struct http_response *response);

/* Before anything else. It starts no thread. */
bool http_server_load(struct error *error);
/* Takes over the socket unless it fails. */
struct http_server *http_server_start(int socket, http_handler *handler, void *context,
                                      struct error *error);
/* Waits for the handlers, and briefly for their responses to be read. */
void http_server_stop(struct http_server *server);

#endif
