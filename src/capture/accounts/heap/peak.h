/* Which moment is the heap's peak. The largest of many estimates is too large, so the choice must
 * not follow their errors. */
#ifndef VIGIL_CAPTURE_ACCOUNTS_HEAP_PEAK_H
#define VIGIL_CAPTURE_ACCOUNTS_HEAP_PEAK_H

#include <stdbool.h>
#include <stdint.h>

/* Live bytes: at best, and as a gauge_reading's rank, height and rough size. */
struct height {
    int64_t bytes, rank, fair, rough;
    double conversion_variance;
};

static inline void heights_add(struct height *sum, struct height more, struct height less)
{
    *sum = (struct height){sum->bytes + more.bytes - less.bytes, sum->rank + more.rank - less.rank,
                           sum->fair + more.fair - less.fair, sum->rough + more.rough - less.rough,
                           sum->conversion_variance + more.conversion_variance -
                               less.conversion_variance};
}

static inline struct height exact_height(int64_t bytes)
{
    return (struct height){bytes, bytes, bytes, bytes};
}

/* A zeroed one is that of an empty heap. */
struct peak {
    struct height at;
    int64_t rank;     /* for the recording, where it must beat every earlier one */
    int64_t roughest; /* the largest rough size among the moments that could not be told apart */
    uint64_t samples; /* that had been taken by then */
};

void peak_restart(struct peak *peak, const struct height *now, uint64_t samples);
/* Whether `now` has become the peak. */
bool peak_offer(struct peak *peak, const struct height *now, uint64_t samples);

#endif
