/* POSTs through libcurl. Certificates are always checked, and redirects are never followed, so
 * credentials go only where they were meant to. One thread at a time. */
#ifndef VIGIL_NET_HTTP_CLIENT_H
#define VIGIL_NET_HTTP_CLIENT_H

#include "base/buffer.h"
#include "base/error.h"

/* Any text may be NULL. They are copied. */
struct http_settings {
    const char *user, *password;
    const char *headers[3];
    const char *authorities; /* a file of certificates, in place of the system's */
    bool avoids_proxy;
    /* Monotonic time at which any transfer is broken off. Another thread may change it. */
    const _Atomic int64_t *deadline;
};

struct http_result {
    long status;         /* 0 if there was no answer */
    bool is_untrusted;   /* The server's certificate was refused. */
    int64_t retry_after; /* as the server asked, or 0 */
    char text[256];      /* the answer's first line, or why there was none */
};

/* It starts no thread. */
struct http_client *http_client_new(const struct http_settings *settings, struct error *error);
void http_client_free(struct http_client *client);
void http_post(struct http_client *client, const char *url, const struct buffer *body,
               struct http_result *result);

#endif
