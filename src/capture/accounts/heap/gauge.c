#include "capture/accounts/heap/gauge.h"

#include "capture/accounts/heap/estimate.h"
#include "wire/slot.h"

#include <math.h>
#include <sys/param.h>

enum { USUAL_PADDING = 12, MOST_PADDING = 48 };

/* How much blocks usually differ, for when too few samples say. */
#define PADDING_SPREAD 5.0
#define ROUNDING_SPREAD 0.02
#define SAME_SIZE 0.02

struct ratio {
    double value, variance;
    double squared_bias; /* that a blend may have, from leaning on the usual value */
};

static double chance(const struct gauge_sample *sample, double rate)
{
    return -expm1(-(double)sample->size / rate);
}

static void add_pair(struct ratio_sums *sums, double x, double y, int sign)
{
    *sums = (struct ratio_sums){sums->x + sign * x, sums->y + sign * y, sums->xx + sign * x * x,
                                sums->xy + sign * x * y, sums->yy + sign * y * y};
}

static void add_unseen(struct unseen *sums, const struct gauge_sample *sample, int sign)
{
    const double p = chance(sample, (double)sample->rate), others = 1 / p - 1;
    const double size = (double)sample->size, room = fmax((double)sample->room, size);
    const double padding = fmin(room - size, MOST_PADDING);

    add_pair(&sums->padding, others, others * padding, sign);
    add_pair(&sums->rounding, others * room, others * (room - size - padding), sign);
    sums->bytes += sign * others * size;
    sums->variance += sign * size * size * others / p;
}

/* A block that was sampled by chance counts as it would have otherwise. Else a level heap would
 * peak when it has the fewest samples, and is known worst. */
static int64_t rough_size(const struct gauge_sample *sample, double p)
{
    return p < 0.5 ? (int64_t)MAX(sample->room, sample->size) - USUAL_PADDING
                   : (int64_t)sample->size;
}

void gauge_change(struct heap_gauge *gauge, const struct gauge_sample *sample, int sign)
{
    if (sample->rate <= 1 || !sample->size)
        return;

    /* Sampling at one rate is sampling twice, independently, at twice that. */
    const double p = chance(sample, (double)sample->rate);
    const double q = chance(sample, 2 * (double)sample->rate), weight = (double)sample->size / q;
    const double draw = ldexp((double)sample->random, -64) * p;

    add_unseen(&gauge->live, sample, sign);
    gauge->rough_shift +=
        sign * (rough_size(sample, p) - heap_estimate(sample->size, sample->rate).bytes);
    gauge->whole += sign * (double)sample->size / p;
    if (draw < q)
        gauge->halves[0] += sign * weight;
    if (draw >= p - q) {
        gauge->halves[1] += sign * weight;
        gauge->half_variance += sign * weight * weight * (1 - q);
    }
    if (sign > 0) {
        add_unseen(&gauge->ever, sample, 1);
        gauge->rate = (double)sample->rate;
    }
}

void gauge_free_inherited(struct heap_gauge *gauge, const struct gauge_sample *sample)
{
    if (sample->rate > 1 && sample->size)
        add_unseen(&gauge->inherited, sample, 1);
}

static struct ratio ratio_of(const struct ratio_sums *sums, double spread)
{
    const double value = sums->y / sums->x, share = fmax(sums->xx, 0) / (sums->x * sums->x);
    const double scatter = sums->yy - 2 * value * sums->xy + value * value * sums->xx;

    return (struct ratio){value, fmax(scatter, 0) / (sums->x * sums->x) +
                                     spread * spread * fmin(share * share, 1)};
}

/* Few samples are live, and many have been. Those serve, as far as the live ones agree with them.
 * `coverage` is the part of the measured blocks that the live ones stand for, and `unlikeness`,
 * from 0 to 1, how far those differ from the blocks that have been. */
static struct ratio blend(const struct ratio_sums *live, const struct ratio_sums *ever,
                          double spread, double coverage, double unlikeness)
{
    if (ever->x <= 0)
        return (struct ratio){0, spread * spread};

    const struct ratio usual = ratio_of(ever, spread);

    if (live->x < 1e-3 || coverage < 0.1)
        return (struct ratio){usual.value, spread * spread};

    const struct ratio now = ratio_of(live, spread);
    const double gap = now.value - usual.value;
    /* A few samples can happen to agree, and are no surer for it. */
    const double noise = fmax(now.variance, spread * spread * live->xx / (live->x * live->x));
    const double surprise = pow(gap * gap / (12 * noise + 1e-12), 2);
    const double trust = surprise / (surprise + 1);

    return (struct ratio){usual.value + trust * gap, now.variance,
                          pow((1 - trust) * gap, 2) + unlikeness * (noise - now.variance)};
}

/* Tiny blocks that come and go have more padding than the larger ones that stay. */
static double unlikeness_of_size(const struct unseen *sampled, double objects, double room)
{
    const double live = room * sampled->padding.x, usual = sampled->rounding.x * objects;

    return fabs(live - usual) / fmax(fmax(live, usual), 1);
}

/* A library can allocate or free behind the agent's back. The bounds are far beyond chance. */
static bool is_contradicted(const struct heap_gauge *gauge, double room, double doubt)
{
    const double rate = (double)gauge->coarsest_rate;

    return fabs(room - gauge->live.rounding.x) > 8 * sqrt(fmax(room, 0) * rate + doubt) + 16 * rate;
}

static struct gauge_reading estimate(const struct heap_gauge *gauge)
{
    const int64_t rank = llround(gauge->halves[0] - gauge->whole);

    return (struct gauge_reading){
        .rank = rank,
        .rough = rank,
        .height = llround(fmax(gauge->halves[1] - gauge->whole, -gauge->live.bytes)),
        .variance = fmax(gauge->half_variance, 0)};
}

struct gauge_reading gauge_read(const struct heap_gauge *gauge)
{
    const struct unseen *live = &gauge->live;
    const double doubt = gauge->inherited.variance + pow((double)gauge->uncounted / 2, 2);
    const double measured = (double)gauge->room + gauge->inherited.rounding.x;
    const double room = fmax(measured, 0);
    const double objects = fmin(fmax((double)gauge->objects + gauge->inherited.padding.x, 0), room);

    if (gauge->uncounted >= HEAP_UNMEASURED ||
        doubt > fmax(live->variance, 0) + gauge->rate * gauge->rate ||
        is_contradicted(gauge, measured, doubt))
        return estimate(gauge);

    /* However few the live samples are, they speak for blocks of their own size. */
    const double coverage =
        unlikeness_of_size(live, objects, room) < SAME_SIZE ? 1 : live->rounding.x / (room + 1);
    const struct ratio padding = blend(&live->padding, &gauge->ever.padding, PADDING_SPREAD,
                                       coverage, unlikeness_of_size(&gauge->ever, objects, room));
    const struct ratio rounding =
        blend(&live->rounding, &gauge->ever.rounding, ROUNDING_SPREAD, coverage, 0);
    const double bytes = fmin(fmax(room * (1 - rounding.value) - objects * padding.value, 0), room);
    const int64_t shift = llround(bytes - live->bytes);
    const double variance = objects * objects * (padding.variance + padding.squared_bias) +
                            room * room * (rounding.variance + rounding.squared_bias);

    return (struct gauge_reading){.is_measured = true,
                                  .objects = llround((objects - live->padding.x) * OBJECT_SCALE),
                                  .bytes = shift,
                                  .rank = shift,
                                  .height = shift,
                                  .variance = doubt + variance,
                                  .rough = llround(fmax(room - objects * USUAL_PADDING, room / 2)) +
                                           gauge->rough_shift,
                                  .conversion_variance = variance};
}
