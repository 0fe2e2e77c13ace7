/* What the calling thread may do, so far as /proc shows it. */
#ifndef VIGIL_WIRE_SYSTEM_RIGHTS_H
#define VIGIL_WIRE_SYSTEM_RIGHTS_H

#include <stdint.h>

#pragma GCC visibility push(hidden)

/* How many seccomp filters it is under; before Linux 5.9, whether it is under any. It makes only
 * the calls with which the loader reads a library, so it is safe under a filter that is unknown. */
unsigned rights_count_filters(void);
/* A pid, or 0. */
uint64_t rights_find_tracer(void);

/* Of a file such as /proc/PID/ns/pid; 0 if it cannot be read. */
uint64_t rights_find_namespace(const char *path);

/* Differs with its ids, capabilities, filters, namespaces and root. 0 if they cannot be read. */
uint64_t rights_fingerprint(void);

#pragma GCC visibility pop

#endif
