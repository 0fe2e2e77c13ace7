/* What one heap sample stands for.
 *
 * A block of s bytes is sampled with probability p = 1 - exp(-s/R). Counting it 1/p times makes any
 * sum over samples unbiased (Horvitz and Thompson's estimator), and s^2 (1 - p) / p^2 is an
 * unbiased estimate of what it adds to the variance of a sum of bytes. */
#ifndef VIGIL_CAPTURE_ACCOUNTS_HEAP_ESTIMATE_H
#define VIGIL_CAPTURE_ACCOUNTS_HEAP_ESTIMATE_H

#include "recording/record.h"

#include <math.h>

struct heap_estimate {
    int64_t objects; /* times OBJECT_SCALE */
    int64_t bytes;
    double variance;
};

static inline struct heap_estimate heap_estimate(uint64_t size, uint64_t rate)
{
    if (rate <= 1 || size == 0)
        return (struct heap_estimate){OBJECT_SCALE, (int64_t)size, 0};

    const double probability = -expm1(-(double)size / (double)rate),
                 bytes = (double)size / probability;

    return (struct heap_estimate){llround(OBJECT_SCALE / probability), llround(bytes),
                                  bytes * bytes * (1 - probability)};
}

#endif
