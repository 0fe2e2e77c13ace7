/* Takes the gperftools library's requests, on a thread of its own. Every recorder with an agent has
 * one, so that such a program also gets its files under `vigil run`. */
#ifndef VIGIL_GPERFTOOLS_SERVER_REQUEST_SERVER_H
#define VIGIL_GPERFTOOLS_SERVER_REQUEST_SERVER_H

#include "capture/recorder.h"

/* NULL if there is no agent, socket or thread. A recorder that is on demand is stopped once nobody
 * needs it. */
struct request_server *request_server_open(const struct recorder_access *recorder,
                                           const struct capture_options *options);
/* After recorder_finish. Writes the profiles that are still open. */
void request_server_close(struct request_server *server);

#endif
