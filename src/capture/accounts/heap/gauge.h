/* One process's live heap, from its samples and from what its agent measured of the other blocks.
 *
 * The agent measures room, and programs ask for less than that. The samples tell by how much: a few
 * bytes of padding for each block, and beyond those a share of the room. Where the measurement
 * cannot be used, the samples' own estimate stands. */
#ifndef VIGIL_CAPTURE_ACCOUNTS_HEAP_GAUGE_H
#define VIGIL_CAPTURE_ACCOUNTS_HEAP_GAUGE_H

#include <stdbool.h>
#include <stdint.h>

struct gauge_sample {
    uint64_t size, room, rate;
    uint64_t random; /* the same when it is added and removed */
};

/* The sums for estimating the ratio of y to x. */
struct ratio_sums {
    double x, y, xx, xy, yy;
};

/* Of the blocks that are no samples, as the samples estimate them. */
struct unseen {
    struct ratio_sums padding, rounding; /* to blocks, and to room */
    double bytes, variance;
};

/* A zeroed one is empty. */
struct heap_gauge {
    int64_t objects, room;  /* as measured, less the frees of inherited blocks */
    uint64_t uncounted;     /* as in a level_message */
    uint64_t coarsest_rate; /* that its samples can have */

    struct unseen live, ever, inherited;
    double halves[2], half_variance; /* of the whole, by two independent halves of the samples */
    double whole, rate;
    int64_t rough_shift; /* from the live samples' estimates to their rough sizes */
};

/* What to add to the sums of the samples' estimates. */
struct gauge_reading {
    bool is_measured;
    int64_t objects, bytes;
    /* The largest of many estimates is too large. So one half of the samples ranks the moments, and
     * the other gives the height of the first. A measurement does both. */
    int64_t rank, height;
    double variance; /* of the height */
    /* A size that takes every block to have the usual padding. It errs, but not by chance, as the
     * conversion from room does. */
    int64_t rough;
    double conversion_variance;
};

void gauge_change(struct heap_gauge *gauge, const struct gauge_sample *sample, int sign);
/* A forked child has freed a block that its parent sampled, and so, presumably, others. */
void gauge_free_inherited(struct heap_gauge *gauge, const struct gauge_sample *sample);
struct gauge_reading gauge_read(const struct heap_gauge *gauge);

#endif
