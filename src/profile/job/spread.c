#include "profile/job/spread.h"

#include <math.h>

static void take(struct spread *spread, int64_t value)
{
    if (!spread->count || value < spread->least) {
        spread->least = value;
        spread->least_member = spread->count;
    }
    if (!spread->count || value > spread->most) {
        spread->most = value;
        spread->most_member = spread->count;
    }
    spread->sum += (double)value;
    spread->count++;
}

void spread_finish(struct spread *spread, size_t count)
{
    if (spread->count >= count)
        return;
    take(spread, 0);
    spread->count = (uint32_t)count;
}

void spread_add(struct spread *spread, size_t member, int64_t value)
{
    spread_finish(spread, member);
    take(spread, value);
}

int64_t spread_mean(const struct spread *spread)
{
    return spread->count ? llround(spread->sum / spread->count) : 0;
}

int64_t spread_excess(const struct spread *spread)
{
    return spread->most - spread_mean(spread);
}
