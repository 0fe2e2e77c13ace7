/* A short call of a function with a large frame is mostly over before the frames beyond the
 * sample's copy can be read. Such a sample takes the callers that were last proved for the same
 * calls at the same addresses. */
#ifndef VIGIL_CAPTURE_STACKS_KNOWN_CALLERS_H
#define VIGIL_CAPTURE_STACKS_KNOWN_CALLERS_H

#include "unwind/unwind.h"

struct known_callers *known_callers_new(void);
void known_callers_free(struct known_callers *known);

/* Learns from a stack that was finished from the process, or finishes one that ran out of bytes.
 * `version` is that of the process's code. A `crossing` from the runtime, unless 0, stands
 * for the calls and addresses. */
void known_callers_apply(struct known_callers *known, uint64_t version, uint64_t crossing,
                         struct unwound *unwound);

#endif
