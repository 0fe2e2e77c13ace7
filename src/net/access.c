#include "net/access.h"

#include "base/buffer.h"
#include "net/address.h"

#include <limits.h>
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
