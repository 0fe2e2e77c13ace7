#include "net/address.h"

#include "base/alloc.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <stdint.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

/* Without brackets or port. The caller frees it. */
static char *host_part(const char *text)
{
    const bool has_brackets = *text == '[';

    text += has_brackets;
    return xasprintf("%.*s", (int)strcspn(text, has_brackets ? "]" : ":"), text);
}

static bool resolve(const char *host, const char *port, int flags, struct address *address)
{
    const struct addrinfo hints = {.ai_flags = AI_NUMERICSERV | flags, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;

    if (getaddrinfo(!*host || strcasecmp(host, "localhost") == 0 ? "127.0.0.1" : host, port, &hints,
                    &found) != 0)
        return false;

    const bool fits = found->ai_addrlen <= sizeof address->v6;

    if (fits)
        memcpy(&address->any, found->ai_addr, address->size = found->ai_addrlen);
    freeaddrinfo(found);
    return fits;
}

bool address_parse(const char *text, struct address *address, struct error *error)
{
    const char *colon = strrchr(text, ':'), *port = colon ? colon + 1 : text;
    const size_t digits = strspn(port, "0123456789");

    if (!digits || digits > 5 || port[digits] || strtol(port, NULL, 10) > UINT16_MAX ||
        (*text == '[' ? !colon || colon[-1] != ']' : colon != strchr(text, ':')))
        return FAIL(error, "--listen takes PORT, HOST:PORT or [IPV6]:PORT, such as 6060, not '%s'",
                    text);

    char *host = host_part(colon ? text : "");
    const bool is_known = resolve(host, port, 0, address) ||
                          FAIL(error, "--listen finds no address for the host '%s'", host);

    free(host);
    return is_known;
}

bool address_is_loopback(const struct address *address)
{
    return address->any.sa_family == AF_INET6
               ? IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr)
               : ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

bool is_loopback_host(const char *text)
{
    char *host = host_part(text);
    struct address address = {.v6 = {0}};
    const bool is =
        *host && resolve(host, "0", AI_NUMERICHOST, &address) && address_is_loopback(&address);

    free(host);
    return is;
}

char *address_text(const struct address *address)
{
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";

    getnameinfo(&address->any, address->size, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    return xasprintf(address->any.sa_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
}

int address_listen(struct address *address, struct error *error)
{
    const int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(fd, &address->any, address->size) == 0 && listen(fd, SOMAXCONN) == 0 &&
        getsockname(fd, &address->any, &address->size) == 0)
        return fd;

    const int cause = errno;
    char *text = address_text(address);

    error_set(error, "cannot listen on %s: %s; choose another port, or 0 for any", text,
              strerror(cause));
    free(text);
    if (fd >= 0)
        close(fd);
    errno = cause;
    return -1;
}
