/* --listen: serves /debug/pprof/ from the running recording, by the rules of Go's net/http/pprof.
 */
#ifndef VIGIL_NET_ENDPOINT_H
#define VIGIL_NET_ENDPOINT_H

#include "recording/live_reader.h"

#include <sys/types.h>

#define LISTEN_TOKEN_VARIABLE "VIGIL_LISTEN_TOKEN"

/* Binds the address, so that a mistake shows before the program starts. It starts no thread. */
struct endpoint *endpoint_open(const char *address, struct error *error);
/* Valid until it is closed. */
const char *endpoint_url(const struct endpoint *endpoint);

/* `profiles` has the PROFILE_ bits of what is recorded, and `root` is the first process. */
bool endpoint_start(struct endpoint *endpoint, struct live_reader *live_reader, unsigned profiles,
                    pid_t root, struct error *error);
/* If it was started, only after the live reader's last mark. Waiting clients get what there is. */
void endpoint_close(struct endpoint *endpoint);

#endif
