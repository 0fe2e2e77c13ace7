#include "net/access.h"

#include "base/buffer.h"
#include "base/file.h"
#include "net/address.h"

#include <limits.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

static bool is_same_secret(const char *given, const char *token)
{
    const size_t given_size = strlen(given), size = strlen(token);
    volatile size_t difference = given_size ^ size;

    for (size_t i = 0; i < given_size; i++)
        difference |= (uint8_t)(given[i] ^ token[i % (size + 1)]);
    return difference == 0;
}

static void decode_base64(const char *text, struct buffer *out)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    unsigned bits = 0, held = 0;

    for (const char *digit; *text && (digit = strchr(digits, *text)); text++) {
        bits = (bits << 6 | (unsigned)(digit - digits)) & 0xffff;
        if ((held += 6) >= 8)
            buffer_add_byte(out, (uint8_t)(bits >> (held -= 8)));
    }
}

bool access_has_token(const char *authorization, const char *token)
{
    struct buffer pair = {0};

    if (authorization && strncasecmp(authorization, "Bearer ", 7) == 0)
        return is_same_secret(authorization + 7, token);
    if (authorization && strncasecmp(authorization, "Basic ", 6) == 0)
        decode_base64(authorization + 6, &pair);

    const char *colon = strchr(buffer_text(&pair), ':');
    const bool has = colon && is_same_secret(colon + 1, token);

    buffer_free(&pair);
    return has;
}

bool access_is_local_host(const char *host)
{
    char own[HOST_NAME_MAX + 1] = "";

    gethostname(own, sizeof own - 1);
    return !host || is_loopback_host(host) ||
           (strcspn(host, ":") == strlen(own) && strncasecmp(host, own, strlen(own)) == 0);
}

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static void describe_end(const union socket_address *end, __be16 *port, __be32 address[4])
{
    *port = end->v4.sin_port;
    if (end->any.sa_family == AF_INET6)
        memcpy(address, &end->v6.sin6_addr, sizeof end->v6.sin6_addr);
    else
        *address = end->v4.sin_addr.s_addr;
}

bool access_is_from_owner(int connection)
{
    union socket_address client = {0}, server = {0};

    if (getpeername(connection, &client.any, &(socklen_t){sizeof client}) != 0 ||
        getsockname(connection, &server.any, &(socklen_t){sizeof server}) != 0)
        return false;

    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } question = {{sizeof question, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST},
                  {(uint8_t)client.any.sa_family, IPPROTO_TCP,
                   .id.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}};
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } answer = {0};
    const int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);

    if (kernel < 0)
        return false;
    describe_end(&client, &question.body.id.idiag_sport, question.body.id.idiag_src);
    describe_end(&server, &question.body.id.idiag_dport, question.body.id.idiag_dst);
    if (send(kernel, &question, sizeof question, 0) > 0)
        recv(kernel, &answer, sizeof answer, MSG_DONTWAIT);
    close(kernel);

    const uid_t user = answer.body.idiag_uid;

    /* A socket that its process has closed has no inode, and passes for root's. */
    return answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY && answer.body.idiag_inode &&
           answer.body.idiag_state != TCP_LISTEN &&
           (user == 0 || user == geteuid() || user == sudo_caller().user);
}
