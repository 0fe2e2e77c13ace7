/* Time is in nanoseconds everywhere. Header only, so that the agent can use it too. */
#ifndef VIGIL_BASE_CLOCK_H
#define VIGIL_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)

/* -1 if the clock cannot be read. */
static inline int64_t clock_read(clockid_t clock)
{
    struct timespec now;

    return clock_gettime(clock, &now) == 0 ? now.tv_sec * SECOND + now.tv_nsec : -1;
}

static inline int64_t clock_now(void)
{
    return clock_read(CLOCK_MONOTONIC);
}

static inline struct timespec timespec_of(int64_t nanoseconds)
{
    return (struct timespec){nanoseconds / SECOND, nanoseconds % SECOND};
}

/* Saturates, since a file can have any time. */
static inline int64_t nanoseconds_of(struct timespec time)
{
    const int64_t most = INT64_MAX / SECOND - 1;

    return time.tv_sec < 0 ? 0 : (time.tv_sec < most ? time.tv_sec : most) * SECOND + time.tv_nsec;
}

#endif
