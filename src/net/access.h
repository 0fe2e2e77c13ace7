/* Who may ask the endpoint. */
#ifndef VIGIL_NET_ACCESS_H
#define VIGIL_NET_ACCESS_H

#include <stdbool.h>

/* Whether an Authorization header, which may be NULL, has the token: as a bearer, or as the
 * password of any user. The time taken does not depend on how much of it is right. */
bool access_has_token(const char *authorization, const char *token);

/* Whether a Host header, which may be NULL, names this machine. A web page can point a name of its
 * own at the loopback address, and its requests then carry that name. */
bool access_is_local_host(const char *host);

/* Whether the other end of a loopback connection is open in a process of this user, of the one who
 * called sudo, or of root. False if the kernel does not say. */
bool access_is_from_owner(int connection);

#endif
