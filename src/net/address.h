/* Where --listen listens. */
#ifndef VIGIL_NET_ADDRESS_H
#define VIGIL_NET_ADDRESS_H

#include "base/error.h"

#include <netinet/in.h>

struct address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    };
    socklen_t size;
};

/* PORT or :PORT, which mean 127.0.0.1; HOST:PORT; or [IPV6]:PORT. Port 0 is any that is free. */
bool address_parse(const char *text, struct address *address, struct error *error);
bool address_is_loopback(const struct address *address);
/* Returns a listening socket and fills in the port that it got, or -1. */
int address_listen(struct address *address, struct error *error);
/* As in a URL. The caller frees it. */
char *address_text(const struct address *address);

/* Whether HOST or HOST:PORT, as in a URL, can only mean this machine. Looks no name up. */
bool is_loopback_host(const char *host);

#endif
