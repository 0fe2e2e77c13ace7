/* The gaps between heap samples, and how their mean adapts. In integers, so that the program's
 * floating-point flags stay as they are and the agent needs no libm. */
#ifndef VIGIL_WIRE_SAMPLING_H
#define VIGIL_WIRE_SAMPLING_H

#include "base/clock.h"

#include <stdatomic.h>

/* ceil(-mean * ln(u)), at least 1, where u = random / 2^64. `mean` is below 2^40. */
static inline uint64_t sampling_gap(uint64_t mean, uint64_t random)
{
    enum { FRACTION_BITS = 24 };
    const uint64_t ln2 = 0xb17217f8; /* times 2^32 */
    const int zeros = __builtin_clzll(random | 1);
    uint64_t mantissa = (random | 1) << zeros, log2_mantissa = 0;

    /* Squaring a number in [1, 2) doubles its logarithm, which brings out the next bit. */
    for (int i = 0; i < FRACTION_BITS; i++) {
        mantissa = (uint64_t)((__uint128_t)mantissa * mantissa >> 64);

        const uint64_t bit = mantissa >> 63;

        log2_mantissa = log2_mantissa << 1 | bit;
        mantissa <<= !bit;
    }

    const uint64_t minus_log2 = ((uint64_t)(zeros + 1) << FRACTION_BITS) - log2_mantissa;

    return (uint64_t)((__uint128_t)minus_log2 * ln2 * mean >> (FRACTION_BITS + 32)) + 1;
}

enum { HEAP_RATE_FINEST = 64, HEAP_RATE_COARSEST = 512 << 10, PACE_BATCH = 32 };
enum { PACE_STACK_STEP = 16 << 10 };

/* Each sample costs a millisecond of credit, and passing time pays it back. While there is credit,
 * bursts leave the rate alone. */
#define PACE_SAMPLE_COST MILLISECOND
#define PACE_MOST_CREDIT (600 * PACE_SAMPLE_COST)
#define PACE_LONGEST_BATCH (4 * PACE_BATCH * PACE_SAMPLE_COST)

/* Threads race on it, and any program can scribble on it: every value is harmless. */
struct pace {
    _Atomic uint64_t rate, samples, since, credit;
};

static inline void pace_begin(struct pace *pace, int64_t now)
{
    pace->rate = HEAP_RATE_FINEST;
    pace->since = (uint64_t)now;
    pace->credit = PACE_MOST_CREDIT;
}

/* Many short processes are cheap together, even where each has a memory of its own. */
static inline void pace_take_over(struct pace *pace, const struct pace *from)
{
    pace->rate = from->rate;
    pace->samples = from->samples;
    pace->since = from->since;
    pace->credit = from->credit;
}

static inline uint64_t pace_rate(const struct pace *pace)
{
    const uint64_t rate = atomic_load_explicit(&pace->rate, memory_order_relaxed);

    return rate < HEAP_RATE_FINEST     ? HEAP_RATE_FINEST
           : rate > HEAP_RATE_COARSEST ? HEAP_RATE_COARSEST
                                       : rate;
}

/* Steers towards 500 to 1,000 samples a second. `backlog` is the size of this one's stack if the
 * ring is filling, and else 0. It then counts as several, or the program would come to wait. */
static inline void pace_count_sample(struct pace *pace, uint64_t backlog, int64_t now)
{
    const uint64_t weight = 1 + backlog / PACE_STACK_STEP;
    const uint64_t samples = atomic_fetch_add(&pace->samples, weight) + weight,
                   took = (uint64_t)now - pace->since;

    if ((samples < PACE_BATCH && took < PACE_LONGEST_BATCH) ||
        atomic_exchange(&pace->samples, 0) < samples)
        return;

    const uint64_t cost = samples * PACE_SAMPLE_COST, funds = pace->credit + took,
                   rate = pace_rate(pace);
    const uint64_t credit = funds > cost ? funds - cost : 0;

    pace->since = (uint64_t)now;
    pace->credit = credit < PACE_MOST_CREDIT ? credit : PACE_MOST_CREDIT;
    if (credit == 0)
        pace->rate = rate * (took < cost / 8 ? 4 : 2);
    else if (took > 2 * cost)
        pace->rate = rate / (took > 8 * cost ? 4 : 2);
}

#endif
