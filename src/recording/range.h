/* A part of a recording. */
#ifndef VIGIL_RECORDING_RANGE_H
#define VIGIL_RECORDING_RANGE_H

#include <stdbool.h>
#include <stdint.h>

#define RANGE_OPEN_END INT64_MAX

/* What came after `from`, up to and with `to`, so that ranges which meet add up. Times count from
 * the start of the run. */
struct range {
    int64_t from, to;
    /* Allocations count from the start of the run, even if its segments were dropped. */
    bool is_cumulative;
    /* Leaves out the heap that a process held at its own end. */
    bool has_only_living;
    /* If not 0, only the image that this process had at `pid_time`. */
    int64_t pid, pid_time;
    /* PROFILE_ bits that are not wanted, which saves their cost. */
    unsigned skipped_profiles;
};

#define WHOLE_RANGE ((struct range){0, RANGE_OPEN_END, true})

#endif
