/* The gaps between heap samples. In integers, so that the program's floating-point flags stay as
 * they are and the agent needs no libm. */
#ifndef VIGIL_WIRE_SAMPLING_H
#define VIGIL_WIRE_SAMPLING_H

#include <stdint.h>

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

#endif
