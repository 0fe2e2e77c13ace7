/* Sends what is put in it, oldest first, on a thread of its own. The queue, the retries and the
 * wait at the end are all bounded, so a dead or slow server costs only what was meant for it. */
#ifndef VIGIL_NET_OUTBOX_H
#define VIGIL_NET_OUTBOX_H

#include "net/http_client.h"

struct outbox_tally {
    size_t sent, lost;
    char reason[384]; /* of the last failure */
};

/* `complain` is told of the first failure, on the outbox's thread. It starts no thread yet. */
struct outbox *outbox_new(struct http_settings settings, void (*complain)(const char *reason),
                          struct error *error);
bool outbox_start(struct outbox *outbox);

/* Takes over `url` and the body's bytes. `weight` counts against the server's rate limit. */
void outbox_put(struct outbox *outbox, char *url, struct buffer body, size_t weight);

/* From now on, failures go only into the tally. */
void outbox_silence(struct outbox *outbox);
/* Tries briefly to send what is left, and frees the outbox. */
struct outbox_tally outbox_close(struct outbox *outbox);

#endif
