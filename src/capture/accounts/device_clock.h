/* Maps a device's clock to the host's. Each command bounds the offset between them: it was queued
 * during the call that launched it, and had ended when it was reported. The offset moves only as
 * far as a bound forces it to, so it settles on the tightest bounds and follows any drift. */
#ifndef VIGIL_CAPTURE_ACCOUNTS_DEVICE_CLOCK_H
#define VIGIL_CAPTURE_ACCOUNTS_DEVICE_CLOCK_H

#include <stdbool.h>
#include <stdint.h>

/* A zeroed one has seen nothing. */
struct device_clock {
    int64_t offset;
    bool is_set;
};

/* No time is negative, or 2^62 or more. */
struct command_times {
    int64_t called, returned, reported; /* by the host's clock */
    int64_t queued, start, end;         /* by the device's; `queued` may be 0 for unknown */
};

/* Returns the command's end by the host's clock. */
int64_t device_clock_place(struct device_clock *clock, const struct command_times *times);

#endif
