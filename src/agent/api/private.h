/* What libvigil.so exports for libvigil-gperftools.so alone. Both are of one build. */
#ifndef VIGIL_AGENT_API_PRIVATE_H
#define VIGIL_AGENT_API_PRIVATE_H

#include "wire/shared.h"

/* Gives the key of the live recorder that this process has joined. If there is none and `options`
 * is not NULL, starts one, which vigil_stop and exit leave alone. Returns 0 or a negative errno.
 * Async-signal-safe without `options`. */
int vigil_private_recorder(const char *options, struct request_key *key);

/* Matters only to a recorder that was started on demand. False if another allocator comes before
 * the agent's. */
bool vigil_private_sample_heap(bool is_on);

#endif
