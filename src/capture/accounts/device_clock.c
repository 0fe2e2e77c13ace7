#include "capture/accounts/device_clock.h"

#include <sys/param.h>

int64_t device_clock_place(struct device_clock *clock, const struct command_times *times)
{
    const bool knows_queued = times->queued > 0 && times->queued <= times->start;
    const int64_t lowest = times->called - (knows_queued ? times->queued : times->start);
    int64_t highest = times->reported - times->end;

    if (knows_queued)
        highest = MIN(highest, times->returned - times->queued);
    if (!clock->is_set)
        clock->offset = knows_queued ? lowest : highest;
    clock->is_set = true;
    clock->offset = MIN(MAX(clock->offset, lowest), highest);
    return times->end + clock->offset;
}
