/* One thread unwinds every CPU sample, and a few hundred busy CPUs would outrun it. Beyond its
 * budget it passes over samples, evenly and in every thread, and the others weigh that much more.
 */
#ifndef VIGIL_CAPTURE_SOURCES_THINNING_H
#define VIGIL_CAPTURE_SOURCES_THINNING_H

#include <stdint.h>

struct capture;
struct thread;

/* A zeroed one keeps every sample. */
struct thinning {
    int64_t step; /* what a kept sample weighs at least; 0 while all are kept */
    int64_t window_start, offered, offered_weight;
    int64_t cost; /* of one kept sample, lately */
    int64_t kept, timing_since;
};

/* Returns the weight to record for a sample, or -1 to pass over it. After recording it, call
 * thinning_note_done. */
int64_t thinning_weigh(struct capture *capture, struct thread *thread, int64_t weight,
                       int64_t time);
void thinning_note_done(struct capture *capture);

#endif
