/* Keeps a chore to a share of the time, however much it has to do. */
#ifndef VIGIL_BASE_DUTY_H
#define VIGIL_BASE_DUTY_H

#include "base/clock.h"

static inline int64_t duty_begin(void)
{
    return clock_read(CLOCK_THREAD_CPUTIME_ID);
}

/* When the CPU time used since `began` will have been one part in `parts` of the time since `from`.
 * An earlier `from` lets the chore spend what it has saved. */
static inline int64_t duty_due(int64_t from, int64_t began, int64_t parts)
{
    return from + parts * (duty_begin() - began);
}

#endif
