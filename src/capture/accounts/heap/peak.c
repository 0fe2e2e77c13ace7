/* Between two moments whose estimates differ by no more than their errors, the measurement decides.
 * Of two that it finds level, the later is better known, once more samples have come. */
#include "capture/accounts/heap/peak.h"

#include <math.h>
#include <sys/param.h>

enum { CLEAR_GAP = 3, LEVEL_PARTS = 3, WELL_KNOWN_PARTS = 300 };

void peak_restart(struct peak *peak, const struct height *now, uint64_t samples)
{
    *peak = (struct peak){*now, now->rank, now->rough, samples};
}

static bool is_level_and_better_known(const struct peak *peak, const struct height *now,
                                      uint64_t samples)
{
    if (samples <= peak->samples + peak->samples / 4 || peak->at.conversion_variance <= 0)
        return false;

    const double error = sqrt(peak->at.conversion_variance);

    return error > (double)peak->at.fair / WELL_KNOWN_PARTS &&
           (double)(peak->roughest - now->rough) < error / LEVEL_PARTS;
}

bool peak_offer(struct peak *peak, const struct height *now, uint64_t samples)
{
    const double gap = (double)(now->rank - peak->at.rank);
    const bool is_clear = gap * gap > CLEAR_GAP * CLEAR_GAP *
                                          (peak->at.conversion_variance + now->conversion_variance);

    if (is_clear ? gap <= 0
                 : now->rough <= peak->roughest && !is_level_and_better_known(peak, now, samples))
        return false;
    *peak = (struct peak){*now, MAX(now->rank, peak->rank + 1),
                          is_clear ? now->rough : MAX(now->rough, peak->roughest), samples};
    return true;
}
