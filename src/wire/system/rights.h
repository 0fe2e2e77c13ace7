/* What the calling thread may do, so far as /proc shows it. */
#ifndef VIGIL_WIRE_SYSTEM_RIGHTS_H
#define VIGIL_WIRE_SYSTEM_RIGHTS_H

#include <stdint.h>

#pragma GCC visibility push(hidden)

struct rights {
    unsigned filters;     /* of seccomp; before Linux 5.9, whether there is any */
    uint64_t tracer;      /* a pid, or 0 */
    uint64_t credentials; /* a hash; 0 if nothing could be read */
};

/* It makes only the calls with which the loader reads a library, so it is safe under a filter that
 * is unknown. */
struct rights rights_read(void);

/* Of a file such as /proc/PID/ns/pid; 0 if it cannot be read. */
uint64_t rights_find_namespace(const char *path);

/* Differs with its ids, capabilities, filters, namespaces and root. 0 if they cannot be read. */
uint64_t rights_fingerprint(struct rights rights);

#pragma GCC visibility pop

#endif
